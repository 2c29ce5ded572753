"""Running a frozen model's float32 matrix products on oneDNN.

torch leaves them to MKL, which uses AVX-512 only on Intel's CPUs. On AMD's, oneDNN is twice as fast.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_FEW_ROWS = 128
_ROUND_BITS = 5  # more rows are padded, by a sixteenth at most


def use_onednn(model: nn.Module) -> None:
    """Switch the model's linear layers to oneDNN, if it is in float32 on a CPU with AVX-512.

    The results change only by rounding.
    """
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return
    if not all(map(_is_cpu_float32, model.parameters())):
        return
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _Linear
        elif type(layer) is Conv1D:
            _store_transposed(layer.weight)
            layer.__class__ = _Conv1D


def _store_transposed(weight: Tensor) -> None:
    """Make `weight.T` contiguous, in the same memory, so that torch need not copy it for each product."""
    transposed = weight.data.T.clone(memory_format=torch.contiguous_format)
    weight.data = weight.data.reshape(transposed.shape).copy_(transposed).T


class _Product(torch.autograd.Function):
    """A product with a frozen weight. torch's own backward pass for oneDNN would keep inputs and outputs."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight  # (out, in)
        return nn.functional.linear(rows.to_mkldnn(), weight, bias).to_dense()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _linear(gradient, context.weight.T, None), None, None


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return what torch's `linear` does, from oneDNN if the layer is still frozen and in float32."""
    learns = weight.requires_grad or (bias is not None and bias.requires_grad)
    if learns or not _is_cpu_float32(weight) or not inputs.numel() or torch.is_autocast_enabled("cpu"):
        return nn.functional.linear(inputs, weight, bias)
    rows = inputs.flatten(0, -2) if inputs.dim() > 1 else inputs[None]
    # oneDNN keeps a kernel for each count of rows, which in a long run would hold a gigabyte.
    count = len(rows)
    if count > _FEW_ROWS and (spare := -count % 2 ** (count.bit_length() - _ROUND_BITS)):
        rows = nn.functional.pad(rows, (0, 0, 0, spare))
    result: Tensor = _Product.apply(rows, weight, bias)  # type: ignore[no-untyped-call]
    return result[:count].view(*inputs.shape[:-1], -1)


def _is_cpu_float32(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _linear(input, self.weight, self.bias)


class _Conv1D(Conv1D):
    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight.T, self.bias)
