"""All that the prefix model trains or fits, and how it lays out what the language model reads."""

from collections.abc import Mapping as Table
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from taleframe.decoding.stepping import Piece, Vectors
from taleframe.encoders.features import FeatureCache
from taleframe.storytellers.base import View
from taleframe.storytellers.bridge import Bridge
from taleframe.storytellers.folder import require_shapes
from taleframe.storytellers.prefix.contrast import Projection
from taleframe.storytellers.prefix.language import Language
from taleframe.storytellers.prefix.mapping import Mapping
from taleframe.storytellers.prefix.settings import ModelSettings

PASSAGE_TOKENS = 64
_MOST_WRITTEN = 512  # the highest max_tokens
# What only some settings have. A run may start from a model that differs in these.
_OPTIONAL = ("mapping.context.weight", "context_mean", "marks", "ending")


@dataclass(frozen=True)
class Cue:
    """What one passage is written from."""

    view: View
    context: str
    last: bool = False
    blind: bool = False


class Network(nn.Module):
    context_mean: Tensor

    def __init__(self, settings: ModelSettings, vector_width: int, language_width: int) -> None:
        super().__init__()
        self._settings = settings
        self.bridge = Bridge(
            vector_width, noise=settings.noise, memory=settings.memory, memory_share=settings.memory_share
        )
        self.mapping = Mapping(settings, vector_width, language_width)
        self.projection = Projection(language_width, vector_width)
        if settings.context == "before":
            self.register_buffer("context_mean", torch.zeros(vector_width))
        if settings.context == "after":  # the context opens, the context closes, the passage begins
            self.marks = nn.Parameter(torch.randn(3, language_width))
        if settings.mark_ending:
            self.ending = nn.Parameter(torch.zeros(settings.prefix_length, language_width))

    def vectors(self, items: Sequence[View], store: FeatureCache) -> Tensor:
        return normalize(store.vectors(items), dim=-1).to(self.projection.mean.device)

    def inputs(self, cues: Sequence[Cue], store: FeatureCache) -> list[Tensor]:
        """The photos' unit vectors, and with context `before` the contexts'. Each is (cues, width)."""
        found = [self.bridge(self.vectors([cue.view for cue in cues], store), self._are_captions(cues))]
        if self._settings.context == "before":
            contexts = self.vectors([cue.context for cue in cues], store)
            found.append(normalize(contexts - self.context_mean, dim=-1))
        return found

    def forward(
        self, cues: Sequence[Cue], store: FeatureCache, language: Language
    ) -> tuple[list[list[Piece]], Tensor]:
        """What is read before each passage, and each photo's vector."""
        settings = self._settings
        photos, *contexts = self.inputs(cues, store)
        shown = photos.new_tensor([not cue.blind for cue in cues])
        if self.training and settings.blind_share:
            shown *= torch.rand_like(shown) >= settings.blind_share
        blurred = self.bridge.blur(photos, self._are_captions(cues))
        prefixes = self.mapping(blurred * shown[:, None], *contexts)  # (cues, length, language width)
        if settings.mark_ending:
            prefixes = prefixes + self.ending * photos.new_tensor([cue.last for cue in cues])[:, None, None]
        if settings.context != "after":
            return [[Vectors(prefix)] for prefix in prefixes], photos
        room = language.positions - settings.prefix_length - 4 - min(_MOST_WRITTEN, language.positions // 2)
        most = min(PASSAGE_TOKENS * settings.context_length, room)
        opens = Vectors(self.marks[:1])
        closes = Vectors(self.marks[1:])
        end = language.vocabulary.end
        return [
            # A context that is too long loses its beginning, which is the furthest from the passage.
            [Vectors(prefix), opens, *language.encode(cue.context)[-most:], end, closes]
            for cue, prefix in zip(cues, prefixes, strict=True)
        ], photos

    @torch.no_grad()
    def adopt(self, stored: Table[str, Tensor]) -> None:
        """Carry on from another model. A context that it lacks begins by adding nothing to the prefix."""
        ours = self.state_dict()
        shared = {name: weight for name, weight in stored.items() if name in ours or name not in _OPTIONAL}
        wanted = {name: tuple(w.shape) for name, w in ours.items() if name in stored or name not in _OPTIONAL}
        require_shapes(shared, wanted)
        if self.mapping.context is not None:
            self.mapping.context.weight.zero_()
        self.load_state_dict(shared, strict=False)

    def _are_captions(self, cues: Sequence[Cue]) -> Tensor:
        return torch.tensor([isinstance(cue.view, str) for cue in cues], device=self.projection.mean.device)
