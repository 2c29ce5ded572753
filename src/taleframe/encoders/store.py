"""The feature store: the vectors of photos and texts, computed once, keyed by content and encoder.

It is one SQLite file for each encoder, and vectors are read when they are used.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, cast, runtime_checkable

import platformdirs
import torch
from more_itertools import chunked
from PIL import Image

from taleframe.album.decode import decode, opened
from taleframe.encoders.database import Database, blobs_of
from taleframe.errors import PhotoError
from taleframe.files import digest
from taleframe.progress import progress
from taleframe.runtime.processes import SINGLE_PROCESS, Processes

Item = TypeVar("Item")
_TEXTS_AT_ONCE = 128
_PHOTOS_AT_ONCE = 2000
_SETTLED_SECONDS = 2  # the coarsest clock of a file system: a younger file could change and keep its stamp


class Source(Protocol):
    """Whatever a store's vectors come from."""

    @property
    def name(self) -> str:
        """For messages."""

    @property
    def identity(self) -> str:
        """Changes whenever the vectors would: with the weights, the preprocessing or the precision."""


class Encoder(Source, Protocol):
    @property
    def side(self) -> int:
        """The shortest side that a picture must keep."""

    @property
    def batch_size(self) -> int:
        """How many pictures it takes at once."""

    def encode(self, pictures: Sequence[Image.Image]) -> torch.Tensor:
        """(pictures, ...)"""


class PooledEncoder(Encoder, Protocol):
    """Gives a photo one vector."""

    @property
    def width(self) -> int: ...

    @property
    def fingerprint(self) -> str:
        """Of its weights alone."""

    @property
    def megabytes(self) -> int: ...

    @property
    def preprocessing(self) -> dict[str, Any]:
        """How a picture is cut and scaled, for a model folder to record."""


class TextEncoder(Source, Protocol):
    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        """A long text is cut to what the encoder can read, and keeps its end token."""

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """(texts, width), of unit length."""


@runtime_checkable
class JointEncoder(PooledEncoder, TextEncoder, Protocol):
    """Gives photos and texts unit vectors in one space."""


@dataclass(frozen=True)
class Feature:
    """One photo's vectors, not yet read."""

    key: str
    store: "FeatureStore" = field(compare=False, repr=False)

    def load(self) -> torch.Tensor:
        return self.store.read(self.key)


View = Feature | str  # a photo, or a caption that stands in for it


@dataclass(frozen=True)
class Unreadable:
    reason: str


Found = str | Unreadable  # a key, or why a photo has none


class FeatureStore:
    def __init__(self, encoder: Source, path: Path | None) -> None:
        """Open or create the store at `path`. With no path it lives in memory."""
        self._encoder = encoder
        self._processes = SINGLE_PROCESS
        self._db = Database(path, encoder.name, encoder.identity)

    @classmethod
    def on_disk(cls, encoder: Source, path: Path | None = None) -> Self:
        """The store at `path`, or this encoder's store in the user's cache."""
        cache = platformdirs.user_cache_path("taleframe") / "features" / f"{encoder.identity}.sqlite"
        return cls(encoder, path or cache)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def forget_all_but(self, newest: int) -> None:
        self._db.forget_all_but(newest)

    def serves(self, encoder: Source) -> bool:
        return encoder.identity == self._encoder.identity

    @contextmanager
    def sharing(self, processes: Processes) -> Iterator[None]:
        """Meanwhile all processes ask for the same things, and each encodes a part for all."""
        self._processes = processes
        try:
            yield
        finally:
            self._processes = SINGLE_PROCESS

    def fill(self, photos: Iterable[Path]) -> tuple[dict[Path, Feature], list[PhotoError]]:
        """Encode what is not stored yet. Returns the features, and an error for each unreadable photo."""
        encoder = cast(Encoder, self._encoder)
        distinct = list(dict.fromkeys(photos))
        keys = list[Found]()
        with progress("Finding photos", len(distinct)) as advance:
            for some in chunked(distinct, _PHOTOS_AT_ONCE * self._processes.size):
                keys += self._processes.map(lambda own: self._keys(own, _photo_stamp, _photo_keys), some)
                advance(len(some))
        readable = {key: photo for key, photo in zip(keys, distinct, strict=True) if isinstance(key, str)}
        failed = self._encode("Looking at photos", readable, encoder.batch_size, partial(_look, encoder))
        features = {}
        errors = []
        for photo, key in zip(distinct, keys, strict=True):
            if isinstance(found := failed.get(key, key), str):
                features[photo] = Feature(found, self)
            else:
                errors.append(PhotoError(photo, found.reason))
        return features, errors

    def fill_texts(self, texts: Iterable[str]) -> dict[str, Feature]:
        """Encode the texts that are not stored yet. The encoder must be a `TextEncoder`."""
        encoder = cast(TextEncoder, self._encoder)
        distinct = list(dict.fromkeys(texts))
        found = self._processes.map(
            lambda own: self._keys(own, digest, partial(_text_keys, encoder)), distinct
        )
        keys = cast(list[str], found)
        by_key = dict(zip(keys, distinct, strict=True))
        self._encode("Reading sentences", by_key, _TEXTS_AT_ONCE, lambda t: blobs_of(encoder.encode_texts(t)))
        return {text: Feature(key, self) for text, key in zip(distinct, keys, strict=True)}

    def vectors(self, items: Sequence[View]) -> torch.Tensor:
        """(items, ...) in float32. A text that is not stored yet is encoded first."""
        texts = self.fill_texts(item for item in items if isinstance(item, str))
        return torch.stack(
            [(texts[item] if isinstance(item, str) else item).load().float() for item in items]
        )

    def read(self, key: str) -> torch.Tensor:
        return self._db.read(key)

    def _keys(
        self,
        items: Sequence[Item],
        stamp_of: Callable[[Item], str],
        keys_of: Callable[[Sequence[Item]], Sequence[Found]],
    ) -> list[Found]:
        """Only what has no known stamp is read for its key. An empty stamp is never known."""
        stamps = list(map(stamp_of, items))
        known = self._db.recall(stamps)
        new = [at for at, stamp in enumerate(stamps) if stamp not in known]
        found = dict(zip(new, keys_of([items[at] for at in new]) if new else [], strict=True))
        self._db.remember({stamps[at]: k for at, k in found.items() if stamps[at] and isinstance(k, str)})
        return [found.get(at) or known[stamp] for at, stamp in enumerate(stamps)]

    def _encode(
        self,
        label: str,
        items: Mapping[str, Item],
        batch_size: int,
        encode: Callable[[Sequence[Item]], Sequence[bytes | Unreadable]],
    ) -> dict[Found, Unreadable]:
        """Store the vectors of the keys that any process lacks. Each machine may have a file of its own."""
        processes = self._processes
        failed = dict[Found, Unreadable]()
        if not (new := list(dict.fromkeys(chain(*processes.gather(self._db.lacks(list(items))))))):
            return failed
        with progress(label, len(new)) as advance:
            for keys in chunked(new, batch_size * processes.size):
                made = dict(zip(keys, processes.map(encode, [items[key] for key in keys]), strict=True))
                failed |= {key: own for key, own in made.items() if isinstance(own, Unreadable)}
                if processes.is_local_main:
                    self._db.write({key: own for key, own in made.items() if isinstance(own, bytes)})
                advance(len(keys))
        processes.wait()
        return failed


def _photo_stamp(photo: Path) -> str:
    try:
        now = photo.stat()
    except OSError:
        return ""
    if time.time() - max(now.st_mtime, now.st_ctime) < _SETTLED_SECONDS:
        return ""
    return digest([str(photo.absolute()), now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns])


def _photo_keys(photos: Sequence[Path]) -> list[Found]:
    keys = list[Found]()
    for photo in photos:
        try:
            with opened(photo), photo.open("rb") as file:
                keys.append("photo:" + hashlib.file_digest(file, "sha256").hexdigest())
        except PhotoError as error:
            keys.append(Unreadable(error.reason))
    return keys


def _text_keys(encoder: TextEncoder, texts: Sequence[str]) -> list[str]:
    """By their tokens, so that texts which the encoder cannot tell apart are encoded once."""
    tokens = (own for some in chunked(texts, 8 * _TEXTS_AT_ONCE) for own in encoder.tokenise(some))
    return ["text:" + hashlib.sha256(json.dumps(own).encode()).hexdigest() for own in tokens]


def _look(encoder: Encoder, photos: Sequence[Path]) -> list[bytes | Unreadable]:
    decoded = list[Image.Image | Unreadable]()
    for photo in photos:
        try:
            decoded.append(decode(photo, encoder.side))
        except PhotoError as error:
            decoded.append(Unreadable(error.reason))
    pictures = [each for each in decoded if isinstance(each, Image.Image)]
    blobs = iter(blobs_of(encoder.encode(pictures)) if pictures else [])
    return [each if isinstance(each, Unreadable) else next(blobs) for each in decoded]
