"""The contrastive loss: a photo should be closer to its own passage than to the batch's others."""

import math
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize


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
        """A few of GPT-2's dimensions dwarf the rest, and a short run would not learn to look past them."""
        pooled = _pooled(states)
        self.mean.copy_(pooled.mean(0))
        self.spread.copy_((pooled.std(0, correction=0) + 1e-2) * pooled.shape[1] ** 0.5)

    def forward(self, states: Sequence[Tensor]) -> Tensor:
        """From each passage's (tokens, language width) to (passages, vector width)."""
        projected: Tensor = self.linear((_pooled(states) - self.mean) / self.spread)
        return projected


def _pooled(states: Sequence[Tensor]) -> Tensor:
    return torch.stack([own.float().mean(0) for own in states])


def info_nce(photos: Tensor, passages: Tensor, names: Sequence[Hashable], temperature: float) -> Tensor:
    """InfoNCE with each photo as the anchor. Both are (batch, width).

    Rows with equal `names` show the same photo, so their passages are not each other's negatives.
    """
    cosines = normalize(photos.float(), dim=-1) @ normalize(passages.float(), dim=-1).T
    own = torch.arange(len(names), device=photos.device)
    first = own.new_tensor([names.index(name) for name in names])
    twins = (first[:, None] == first) & (own[:, None] != own)
    return cross_entropy(cosines.float().masked_fill(twins, -math.inf) / temperature, own)
