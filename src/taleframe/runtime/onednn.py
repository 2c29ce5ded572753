"""A frozen model's float32 matrix products on oneDNN.

torch leaves them to MKL, which uses AVX-512 only on Intel's CPUs. On AMD's, oneDNN is twice as fast.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_FEW_ROWS, _ROUND_BITS = 128, 5  # more rows are padded, by a sixteenth at most


def use_onednn(model: nn.Module) -> None:
    """The results change only by rounding."""
    if not all(map(_suits, model.parameters())):
        return
    if torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for layer in model.modules():
            layer.__class__ = _FASTER.get(type(layer), type(layer))


class _Product(torch.autograd.Function):
    """torch's public way to oneDNN copies both sides, which can cost all of the gain."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        context.weight = weight  # (out, in)
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _product(gradient, context.weight.T, None), None, None


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    learns = weight.requires_grad or (bias is not None and bias.requires_grad)
    if learns or not _suits(weight) or not inputs.numel() or torch.is_autocast_enabled("cpu"):
        return nn.functional.linear(inputs, weight, bias)
    rows = inputs.flatten(0, -2) if inputs.dim() > 1 else inputs[None]
    # oneDNN keeps a kernel for each count of rows, which in a long run would hold a gigabyte.
    count = len(rows)
    if count > _FEW_ROWS and (spare := -count % 2 ** (count.bit_length() - _ROUND_BITS)):
        rows = nn.functional.pad(rows, (0, 0, 0, spare))
    result = _Product.apply(rows, weight, bias)  # type: ignore[no-untyped-call]
    return result[:count].view(*inputs.shape[:-1], -1)


def _suits(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Any:
        return _product(input, self.weight, self.bias)


class _Conv1D(Conv1D):
    def forward(self, x: Tensor) -> Any:
        return _product(x, self.weight.T, self.bias)


_FASTER: dict[type[nn.Module], type[nn.Module]] = {nn.Linear: _Linear, Conv1D: _Conv1D}
