"""The feature store: the vectors of photos and texts, computed once, keyed by content and encoder.

It is one SQLite file for each encoder. A transaction for each batch makes extraction safe to kill,
and vectors are read when they are used.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self, cast, runtime_checkable

import platformdirs
import safetensors.torch
import torch
from PIL import Image

from taleframe.album.decode import decode, opened
from taleframe.errors import PhotoError, TaleframeError, first_line
from taleframe.files import prepare_output
from taleframe.progress import progress

FORMAT_VERSION = 1
_TEXTS_AT_ONCE = 128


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


class FeatureStore:
    def __init__(self, encoder: Source, path: Path | None) -> None:
        """Open or create the store at `path`. With no path it lives in memory."""
        self._encoder, self._path = encoder, path
        if path:
            prepare_output(path)
        with self._clear_errors():
            self._db = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
            try:
                self._claim()
            except Exception:
                self._db.close()
                raise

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
        with self._clear_errors(), self._db:
            self._db.execute(
                "DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?", (newest,)
            )

    def serves(self, encoder: Source) -> bool:
        return encoder.identity == self._encoder.identity

    def fill(self, photos: Iterable[Path]) -> tuple[dict[Path, Feature], list[PhotoError]]:
        """Encode what is not stored yet. Returns the features, and an error for each unreadable photo."""
        features, errors, distinct = {}, [], list(dict.fromkeys(photos))
        encoder, waiting = cast(Encoder, self._encoder), dict[str, Image.Image]()
        with progress("Looking at photos", len(distinct)) as advance:
            for photo in distinct:
                try:
                    with opened(photo), photo.open("rb") as file:
                        key = "photo:" + hashlib.file_digest(file, "sha256").hexdigest()
                    if not self._holds(key):
                        waiting[key] = decode(photo, encoder.side)
                    features[photo] = Feature(key, self)
                except PhotoError as error:
                    errors.append(error)
                if waiting and (len(waiting) == encoder.batch_size or photo is distinct[-1]):
                    self._write(list(waiting), encoder.encode(list(waiting.values())))
                    waiting.clear()
                advance()
        return features, errors

    def fill_texts(self, texts: Iterable[str]) -> dict[str, Feature]:
        """Encode the texts that are not stored yet. The encoder must be a `TextEncoder`."""
        encoder, distinct = cast(TextEncoder, self._encoder), list(dict.fromkeys(texts))
        # By their tokens, so that texts which the encoder cannot tell apart are encoded once.
        tokens = encoder.tokenise(distinct) if distinct else []
        keys = ["text:" + hashlib.sha256(json.dumps(own).encode()).hexdigest() for own in tokens]
        if new := [
            (key, text)
            for key, text in dict(zip(keys, distinct, strict=True)).items()
            if not self._holds(key)
        ]:
            with progress("Reading sentences", len(new)) as advance:
                for start in range(0, len(new), _TEXTS_AT_ONCE):
                    batch = dict(new[start : start + _TEXTS_AT_ONCE])
                    self._write(list(batch), encoder.encode_texts(list(batch.values())))
                    advance(len(batch))
        return {text: Feature(key, self) for text, key in zip(distinct, keys, strict=True)}

    def vectors(self, items: Sequence[View]) -> torch.Tensor:
        """(items, ...) in float32. A text that is not stored yet is encoded first."""
        texts = self.fill_texts(item for item in items if isinstance(item, str))
        return torch.stack(
            [(texts[item] if isinstance(item, str) else item).load().float() for item in items]
        )

    def read(self, key: str) -> torch.Tensor:
        with self._clear_errors():
            (blob,) = self._db.execute("SELECT vectors FROM features WHERE key = ?", (key,)).fetchone()
        return safetensors.torch.load(blob)["vectors"]

    def _holds(self, key: str) -> bool:
        with self._clear_errors():
            return bool(self._db.execute("SELECT 1 FROM features WHERE key = ?", (key,)).fetchone())

    def _write(self, keys: Sequence[str], vectors: torch.Tensor) -> None:
        halves = vectors.to("cpu", torch.float16)
        blobs = [safetensors.torch.save({"vectors": each.contiguous()}) for each in halves]
        with self._clear_errors(), self._db:
            self._db.executemany(
                "INSERT OR IGNORE INTO features VALUES (?, ?)", zip(keys, blobs, strict=True)
            )

    def _claim(self) -> None:
        ours = (FORMAT_VERSION, self._encoder.name, self._encoder.identity)
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._db.execute("CREATE TABLE about (format_version, encoder, identity)")
                self._db.execute("CREATE TABLE features (key TEXT PRIMARY KEY, vectors BLOB)")
                self._db.execute("INSERT INTO about VALUES (?, ?, ?)", ours)
            version, name, identity = self._db.execute("SELECT * FROM about").fetchone()
        if version != FORMAT_VERSION:
            raise TaleframeError(f"{self._path} is a feature store of format {version}. Upgrade Taleframe.")
        if identity != self._encoder.identity:
            raise TaleframeError(
                f"{self._path} holds features from {name} [{identity}], but this model needs "
                f"{self._encoder.name} [{self._encoder.identity}]. Name another file with --features."
            )

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise TaleframeError(
                f"Cannot use the feature store {self._path}: {first_line(error)}. "
                "Free some space, or name another file with --features."
            ) from None
