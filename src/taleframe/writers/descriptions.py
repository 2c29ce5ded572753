"""Describing photos on this computer, so that a server can be sent text alone."""

from functools import partial
from pathlib import Path

import torch

from taleframe.decoding.loop import decode
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import CausalStepper
from taleframe.runtime import Precision
from taleframe.story import Photo
from taleframe.storytellers.base import Storyteller
from taleframe.storytellers.folder import ModelFolder
from taleframe.storytellers.vlm.storyteller import Vlm
from taleframe.writers.trained import TrainedWriter

_QUESTION = "Describe this photo in one sentence."
_OPENING = " The photo shows"  # which keeps the answer from being a caption's fragment or a refusal
_DECODING = Decoding(max_tokens=48, min_tokens=6, story_no_repeat=4, whole_passages=True, one_sentence=True)
_REMEMBERED = 5000


class _WithoutAdapter(ModelFolder):
    """A `vlm` model whose adapter changes nothing. The adapter would tell a story, and invent."""

    def weights(self) -> dict[str, torch.Tensor]:
        return {name: torch.zeros_like(weight) for name, weight in super().weights().items()}


class Describer:
    """Gives a photo one sentence from the frozen SmolVLM of the `vlm` model, which is loaded on first use."""

    def __init__(
        self, device: str, precision: Precision, base: Path | None, model: str | Path = "vlm"
    ) -> None:
        self.writer = TrainedWriter(_WithoutAdapter.find(model), device, precision, base)
        self._described: dict[str, str] = {}  # by the photo's content

    def __call__(self, photo: Photo) -> str:
        """Return the description. Raises `PhotoError` if the photo cannot be read."""
        return self.writer.run(partial(self._describe, photo))

    def _describe(self, photo: Photo, vlm: Storyteller) -> str:
        assert isinstance(vlm, Vlm)
        features, errors = vlm.store.fill([photo])
        if errors:
            raise errors[0]
        key = features[photo].key
        if key not in self._described:
            question = vlm.template.question([features[photo]], _QUESTION, _OPENING)
            stepper = CausalStepper(vlm.language, lambda rows: [question] * len(rows))
            ((_, tokens),) = decode(stepper, vlm.vocabulary, _DECODING, lengths=[1], seeds=[0])
            self._described = dict(list(self._described.items())[-_REMEMBERED:]) | {key: vlm.text(tokens)}
        return self._described[key]
