"""The feature store: each photo's vectors, computed once, keyed by content and encoder.

It is one SQLite file for each encoder. A transaction for each photo makes extraction safe to kill,
and vectors are read when they are used.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import platformdirs
import safetensors.torch
import torch
from PIL import Image

from taleframe.album.decode import decode, opened
from taleframe.errors import PhotoError, TaleframeError, first_line
from taleframe.files import prepare_output
from taleframe.progress import progress

FORMAT_VERSION = 1


class Encoder(Protocol):
    @property
    def name(self) -> str:
        """For messages."""

    @property
    def identity(self) -> str:
        """Changes whenever the vectors would: with the weights, the preprocessing or the precision."""

    @property
    def side(self) -> int:
        """The shortest side that a picture must keep."""

    def encode(self, picture: Image.Image) -> torch.Tensor: ...


@dataclass(frozen=True)
class Feature:
    """One photo's vectors, not yet read."""

    key: str
    store: "FeatureStore" = field(compare=False, repr=False)

    def load(self) -> torch.Tensor:
        return self.store.read(self.key)


class FeatureStore:
    def __init__(self, encoder: Encoder, path: Path | None) -> None:
        """Open or create the store at `path`. With no path it lives in memory."""
        self._encoder, self._path = encoder, path
        if path:
            prepare_output(path)
        with self._clear_errors():
            self._db = sqlite3.connect(path or ":memory:", timeout=60)
            try:
                self._claim()
            except Exception:
                self._db.close()
                raise

    @classmethod
    def on_disk(cls, encoder: Encoder, path: Path | None = None) -> Self:
        """The store at `path`, or this encoder's store in the user's cache."""
        cache = platformdirs.user_cache_path("taleframe") / "features" / f"{encoder.identity}.sqlite"
        return cls(encoder, path or cache)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def fill(self, photos: Iterable[Path]) -> tuple[dict[Path, Feature], list[PhotoError]]:
        """Encode what is not stored yet. Returns the features, and an error for each unreadable photo."""
        features, errors, distinct = {}, [], list(dict.fromkeys(photos))
        with progress("Looking at photos", len(distinct)) as advance:
            for photo in distinct:
                try:
                    features[photo] = self._feature(photo)
                except PhotoError as error:
                    errors.append(error)
                advance()
        return features, errors

    def read(self, key: str) -> torch.Tensor:
        with self._clear_errors():
            (blob,) = self._db.execute("SELECT vectors FROM features WHERE key = ?", (key,)).fetchone()
        return safetensors.torch.load(blob)["vectors"]

    def _feature(self, photo: Path) -> Feature:
        with opened(photo), photo.open("rb") as file:
            key = "photo:" + hashlib.file_digest(file, "sha256").hexdigest()
        with self._clear_errors(), self._db:
            if not self._db.execute("SELECT 1 FROM features WHERE key = ?", (key,)).fetchone():
                vectors = self._encoder.encode(decode(photo, self._encoder.side))
                blob = safetensors.torch.save({"vectors": vectors.to("cpu", torch.float16).contiguous()})
                self._db.execute("INSERT OR IGNORE INTO features VALUES (?, ?)", (key, blob))
        return Feature(key, self)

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
