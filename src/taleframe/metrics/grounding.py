"""Vectors of photos and sentences, for the metrics that compare the two."""

from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from taleframe.encoders.image_text import ImageText
from taleframe.encoders.store import FeatureStore
from taleframe.errors import TaleframeError
from taleframe.metrics.base import Evaluation, Item
from taleframe.metrics.models import Choice
from taleframe.progress import log

NO_PHOTOS = "the photos are absent or unreadable, or the file does not say which they are"


class Grounding:
    def __init__(
        self, metric: str, evaluation: Evaluation, texts_of: Callable[[Item], Iterable[str]]
    ) -> None:
        """Encodes the items whose photos are all there."""
        items = [item for system in evaluation.systems for item in system.items]
        if not (items := [item for item in items if item.photos and all(p.is_file() for p in item.photos)]):
            raise TaleframeError(f"For every item, {NO_PHOTOS}. `taleframe check` counts the photos.")
        choice = Choice.of(metric, evaluation.options)
        encoder, self.signature = ImageText(choice.name, choice.runtime, choice.remedy), choice.signature()
        with FeatureStore.on_disk(encoder) as store:
            features, errors = store.fill(photo for item in items for photo in item.photos)
            self._photos = {photo: normalize(each.load().float(), dim=-1) for photo, each in features.items()}
        for error in errors:
            log.warning("%s", error)
        texts = list(dict.fromkeys(text for item in items for text in texts_of(item))) or [""]
        vectors, cut = encoder.encode_texts(texts)
        self._texts = dict(zip(texts, vectors, strict=True))
        self._cut = {text for text, was in zip(texts, cut, strict=True) if was}
        self._texts_of = texts_of

    def sees(self, item: Item) -> bool:
        return bool(item.photos) and all(photo in self._photos for photo in item.photos)

    def photos(self, photos: Iterable[Path]) -> Tensor:
        return torch.stack([self._photos[photo] for photo in photos])

    def texts(self, texts: Iterable[str]) -> Tensor:
        return torch.stack([self._texts[text] for text in texts])

    def cut(self, items: Iterable[Item]) -> int:
        return sum(not self._cut.isdisjoint(self._texts_of(item)) for item in items if self.sees(item))
