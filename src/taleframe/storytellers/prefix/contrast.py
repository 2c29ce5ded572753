"""The contrastive loss: a photo should be closer to its own passage than to the batch's others."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from accelerate.utils import reduce
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, pad

from taleframe.runtime.processes import Processes, communicating


class Projection(nn.Module):
    """The affine map from a passage's mean final-layer state into the encoder's space."""

    mean: Tensor
    spread: Tensor

    def __init__(self, language_width: int, vector_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(language_width, vector_width)
        self.register_buffer("mean", torch.zeros(language_width))
        self.register_buffer("spread", torch.ones(language_width))

    def standardise(self, states: Sequence[Tensor]) -> None:
        """Fit the mean and the spread of the inputs to these passages' states.

        A few of GPT-2's dimensions dwarf the rest, and a short run would not learn to look past them.
        """
        pooled = _pooled(states)
        self.mean.copy_(pooled.mean(0))
        self.spread.copy_((pooled.std(0, correction=0) + 1e-2) * pooled.shape[1] ** 0.5)

    def forward(self, states: Sequence[Tensor]) -> Tensor:
        """Map each passage's (tokens, language width) to (passages, vector width)."""
        projected: Tensor = self.linear((_pooled(states) - self.mean) / self.spread)
        return projected


def _pooled(states: Sequence[Tensor]) -> Tensor:
    return torch.stack([own.float().mean(0) for own in states])


def info_nce(photos: Tensor, passages: Tensor, names: Sequence[Hashable], temperature: float) -> Tensor:
    """Return InfoNCE with each photo as the anchor. Photos and passages are (batch, width).

    Rows with equal `names` show the same photo, so their passages are not each other's negatives.
    """
    cosines = normalize(photos.float(), dim=-1) @ normalize(passages.float(), dim=-1).T
    own = torch.arange(len(names), device=photos.device)
    first = own.new_tensor([names.index(name) for name in names])
    twins = (first[:, None] == first) & (own[:, None] != own)
    return cross_entropy(cosines.float().masked_fill(twins, -math.inf) / temperature, own)


def gather_rows(processes: Processes, rows: Tensor) -> Tensor:
    """Return every process's (rows, width), by rank. Each one's rows get the gradients of all the losses."""
    if processes.size == 1:
        return rows
    counts = processes.gather(len(rows))
    before = sum(counts[: processes.rank])
    after = sum(counts[processes.rank + 1 :])
    gathered: Tensor = _AllReduce.apply(pad(rows, (0, 0, before, after)))  # type: ignore[no-untyped-call]
    return gathered


class _AllReduce(torch.autograd.Function):
    """A differentiable sum over the processes.

    Accelerate's `gather` and `reduce` pass no gradient between processes, as tests/test_processes.py shows,
    and torch has deprecated `torch.distributed.nn.functional` in favour of a private module.
    """

    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Any:
        with communicating():
            return reduce(tensor.contiguous(), "sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _AllReduce.forward(context, gradient)
