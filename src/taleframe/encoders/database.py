"""A feature store's SQLite file. A transaction for each batch makes extraction safe to kill."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from more_itertools import chunked

from taleframe.errors import TaleframeError, first_line, require_format
from taleframe.files import prepare_output

FORMAT_VERSION = 1
_NAMES_AT_ONCE = 900  # older SQLites take 999 parameters


class Database:
    def __init__(self, path: Path | None, encoder: str, identity: str) -> None:
        """Open or create the file for this encoder. With no path it lives in memory."""
        self._path = path
        if path:
            prepare_output(path)
        with self._clear_errors():
            self._db = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
            try:
                self._claim(encoder, identity)
            except Exception:
                self._db.close()
                raise

    def close(self) -> None:
        self._db.close()

    def lacks(self, keys: Sequence[str]) -> list[str]:
        found = self._look_up("SELECT key, 1 FROM features WHERE key IN ({})", keys)
        return [key for key in keys if key not in found]

    def read(self, key: str) -> torch.Tensor:
        with self._clear_errors():
            (blob,) = self._db.execute("SELECT vectors FROM features WHERE key = ?", (key,)).fetchone()
        return safetensors.torch.load(blob)["vectors"]

    def write(self, blobs: Mapping[str, bytes]) -> None:
        with self._clear_errors(), self._db:
            self._db.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", blobs.items())

    def forget_all_but(self, newest: int) -> None:
        with self._clear_errors(), self._db:
            self._db.execute(
                "DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?", (newest,)
            )

    def recall(self, stamps: Sequence[str]) -> dict[str, str]:
        """The keys that were remembered under these."""
        return self._look_up("SELECT stamp, key FROM stamps WHERE stamp IN ({})", stamps)

    def remember(self, keys: Mapping[str, str]) -> None:
        """A stamp is a name that is quicker to find than a key, which needs all of a photo's bytes."""
        if keys and self._path:
            with self._clear_errors(), self._db:
                self._db.executemany("INSERT OR IGNORE INTO stamps VALUES (?, ?)", keys.items())

    def _look_up(self, query: str, names: Sequence[str]) -> dict[str, str]:
        found = dict[str, str]()
        with self._clear_errors():
            for some in chunked(names, _NAMES_AT_ONCE):
                found.update(self._db.execute(query.format(",".join("?" * len(some))), some))
        return found

    def _claim(self, encoder: str, identity: str) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._db.execute("CREATE TABLE about (format_version, encoder, identity)")
                self._db.execute("CREATE TABLE features (key TEXT PRIMARY KEY, vectors BLOB)")
                self._db.execute("INSERT INTO about VALUES (?, ?, ?)", (FORMAT_VERSION, encoder, identity))
            version, its_encoder, its_identity = self._db.execute("SELECT * FROM about").fetchone()
            require_format(f"{self._path} is a feature store", version, FORMAT_VERSION)
            if its_identity != identity:
                raise TaleframeError(
                    f"{self._path} holds features from {its_encoder} [{its_identity}], but this model needs "
                    f"{encoder} [{identity}]. Name another file with --features."
                )
            # It only saves time, so a store without it is of the same format.
            self._db.execute("CREATE TABLE IF NOT EXISTS stamps (stamp TEXT PRIMARY KEY, key) WITHOUT ROWID")

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise TaleframeError(
                f"Cannot use the feature store {self._path}: {first_line(error)}. "
                "Free some space, or name another file with --features."
            ) from None


def blobs_of(vectors: torch.Tensor) -> list[bytes]:
    return [safetensors.torch.save({"vectors": own.contiguous()}) for own in vectors.to("cpu", torch.float16)]
