"""The mapping network: from a photo's vector, and its context's, to a prefix for the language model."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from taleframe.errors import TaleframeError
from taleframe.storytellers.prefix.settings import ModelSettings


class Mapping(nn.Module):
    def __init__(self, settings: ModelSettings, vector_width: int, language_width: int) -> None:
        super().__init__()
        self.length = settings.prefix_length
        width = settings.width or language_width
        self.scale = settings.input_scale
        if settings.layers and width % settings.heads:
            raise TaleframeError(f"A width of {width} has no {settings.heads} heads. Change model.heads.")
        # One affine map of [photo; context] in two halves, so a model without context can start one with it.
        self.photo = nn.Linear(vector_width, self.length * width)
        self.context = None
        if settings.context == "before":
            self.context = nn.Linear(vector_width, self.length * width, bias=False)
            with torch.no_grad():
                for weight in (*self.photo.parameters(), self.context.weight):
                    weight /= math.sqrt(2)  # as torch would initialise the whole map
        self.queries = nn.Parameter(torch.randn(self.length, width)) if settings.layers else None
        self.layers = nn.Sequential(*(_Layer(width, settings.heads) for _ in range(settings.layers)))
        self.out = nn.Identity() if width == language_width else nn.Linear(width, language_width)

    def forward(self, photos: Tensor, contexts: Tensor | None = None) -> Tensor:
        rows = self.photo(self.scale * photos)
        if self.context is not None and contexts is not None:
            rows = rows + self.context(self.scale * contexts)
        rows = rows.view(len(photos), self.length, -1)  # (batch, length, width)
        if self.queries is not None:
            rows = torch.cat([rows, self.queries.expand_as(rows)], dim=1)  # (batch, 2 x length, width)
            rows = self.layers(rows)[:, self.length :]
        prefix: Tensor = self.out(rows)  # (batch, length, language width)
        return prefix


class _Layer(nn.Module):
    """A Transformer layer with no bias on its queries, keys and values, which torch's own cannot be."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, rows: Tensor) -> Tensor:
        split = self.qkv(self.norm(rows)).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = split.permute(2, 0, 3, 1, 4)  # each (batch, heads, rows, head width)
        rows = rows + self.mix(scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))
        fed: Tensor = rows + self.feed(rows)
        return fed
