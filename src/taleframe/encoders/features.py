"""The vectors of photos and texts: computed once, keyed by content, and kept in memory."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, cast

import torch
from more_itertools import chunked
from PIL import Image

from taleframe.album.decode import content_key, decode
from taleframe.encoders.base import Encoder, Source, TextEncoder
from taleframe.errors import PhotoError
from taleframe.story import Photo, Story

Item = TypeVar("Item")
AnyPhoto = TypeVar("AnyPhoto", Photo, Path)

_TEXTS_AT_ONCE = 128


@dataclass(frozen=True)
class Feature:
    """One photo's vectors, not yet read."""

    key: str
    store: "FeatureCache" = field(compare=False, repr=False)

    def load(self) -> torch.Tensor:
        return self.store.read(self.key)


View = Feature | str  # a photo, or a caption that stands in for it
Encoded = list[tuple[Story, tuple[View, ...]]]  # each story with a view for each of its photos
EncodeBatch = Callable[[Sequence[Item]], Sequence[torch.Tensor | PhotoError]]


class FeatureCache:
    """Features in memory, so that nothing of a person's photos is left on disk."""

    def __init__(self, encoder: Source) -> None:
        self.encoder = encoder
        self._vectors: dict[str, torch.Tensor] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_vectors": {}}  # a copy, as for another process, has seen no photos

    def fill(self, photos: Iterable[AnyPhoto]) -> tuple[dict[AnyPhoto, Feature], list[PhotoError]]:
        """Encode the photos that are new. Returns the features, and an error for each unreadable photo."""
        distinct = list(dict.fromkeys(photos))
        keys = self._photo_keys(distinct)
        readable = {key: photo for key, photo in zip(keys, distinct, strict=True) if isinstance(key, str)}
        batch_size = cast(Encoder, self.encoder).batch_size
        failed = self._add("Looking at photos", readable, batch_size, self._encode_photos)
        features = {}
        errors = []
        for photo, key in zip(distinct, keys, strict=True):
            if isinstance(key, PhotoError):
                errors.append(key)
            elif key in failed:  # several files may have the same content
                errors.append(
                    PhotoError(photo if isinstance(photo, Path) else photo.path, failed[key].reason)
                )
            else:
                features[photo] = Feature(key, self)
        return features, errors

    def fill_texts(self, texts: Iterable[str]) -> dict[str, Feature]:
        """Encode the texts that are new, and return every text's feature. It needs a `TextEncoder`."""
        distinct = list(dict.fromkeys(texts))
        keys = self._text_keys(distinct)
        self._add(
            "Reading sentences", dict(zip(keys, distinct, strict=True)), _TEXTS_AT_ONCE, self._encode_texts
        )
        return {text: Feature(key, self) for text, key in zip(distinct, keys, strict=True)}

    def vectors(self, items: Sequence[View]) -> torch.Tensor:
        """Return the items' vectors in float32, as (items, ...). A new text is encoded first."""
        texts = self.fill_texts(item for item in items if isinstance(item, str))
        return torch.stack(
            [(texts[item] if isinstance(item, str) else item).load().float() for item in items]
        )

    def read(self, key: str) -> torch.Tensor:
        return self._vectors[key]

    def trim(self, newest: int) -> None:
        """Free the memory of all but the `newest` vectors."""
        self._vectors = dict(list(self._vectors.items())[-newest:])

    def close(self) -> None:
        self._vectors.clear()

    def _photo_keys(self, photos: Sequence[Photo | Path]) -> list[str | PhotoError]:
        keys = list[str | PhotoError]()
        for photo in photos:
            try:
                keys.append(content_key(photo))
            except PhotoError as error:
                keys.append(error)
        return keys

    def _text_keys(self, texts: Sequence[str]) -> list[str]:
        """Key texts by their tokens, so that those which the encoder cannot tell apart are encoded once."""
        encoder = cast(TextEncoder, self.encoder)
        tokens = (own for some in chunked(texts, 8 * _TEXTS_AT_ONCE) for own in encoder.tokenise(some))
        return ["text:" + hashlib.sha256(json.dumps(own).encode()).hexdigest() for own in tokens]

    def _add(
        self, label: str, items: Mapping[str, Item], batch_size: int, encode: EncodeBatch[Item]
    ) -> dict[str, PhotoError]:
        """Encode and keep the items whose keys are new. Returns the errors by key."""
        failed = {}
        for keys in chunked([key for key in items if key not in self._vectors], batch_size):
            for key, made in zip(keys, encode([items[key] for key in keys]), strict=True):
                if isinstance(made, PhotoError):
                    failed[key] = made
                else:
                    self._vectors[key] = made
        return failed

    def _encode_photos(self, photos: Sequence[Photo | Path]) -> list[torch.Tensor | PhotoError]:
        encoder = cast(Encoder, self.encoder)
        decoded = list[Image.Image | PhotoError]()
        for photo in photos:
            try:
                decoded.append(decode(photo, encoder.side))
            except PhotoError as error:
                decoded.append(PhotoError(error.path, error.reason))  # without its traceback's pictures
        pictures = [each for each in decoded if isinstance(each, Image.Image)]
        vectors = iter(_halves(encoder.encode(pictures)) if pictures else [])
        return [each if isinstance(each, PhotoError) else next(vectors) for each in decoded]

    def _encode_texts(self, texts: Sequence[str]) -> list[torch.Tensor]:
        return _halves(cast(TextEncoder, self.encoder).encode_texts(texts))


def _halves(vectors: torch.Tensor) -> list[torch.Tensor]:
    """Split a batch into float16 rows. Models are trained on vectors that were stored so."""
    return [own.clone(memory_format=torch.contiguous_format) for own in vectors.to("cpu", torch.float16)]
