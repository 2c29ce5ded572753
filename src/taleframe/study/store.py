"""Keep raters and their ratings in SQLite. A rating is on the disk before it is acknowledged."""

import secrets
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from taleframe.errors import TaleframeError, first_line, require_format
from taleframe.study.folder import RATINGS, Study
from taleframe.study.ratings import FINISHED, REPLACED, UNFINISHED, Rating
from taleframe.study.texts import SCALES

FORMAT_VERSION = 1

_TABLES = f"""
CREATE TABLE raters (
    number INTEGER PRIMARY KEY,
    participant TEXT UNIQUE NOT NULL,
    key TEXT UNIQUE NOT NULL,
    list INTEGER NOT NULL,
    replaced INTEGER NOT NULL DEFAULT 0,
    done INTEGER NOT NULL DEFAULT 0,  -- steps: the practice stories, then the list
    active REAL NOT NULL,  -- when the step that is due was first shown
    seen REAL NOT NULL DEFAULT 0,
    session TEXT NOT NULL
);
CREATE UNIQUE INDEX one_rater_a_list ON raters (list) WHERE NOT replaced;
CREATE TABLE ratings (
    rater INTEGER NOT NULL REFERENCES raters,
    place INTEGER NOT NULL,
    {" ".join(f"{scale} INTEGER NOT NULL," for scale in SCALES)}
    seconds REAL NOT NULL,
    PRIMARY KEY (rater, place)
);
PRAGMA user_version = {FORMAT_VERSION};
"""


class StoreError(TaleframeError):
    """The database cannot be used. The message is for the researcher, since a rater cannot mend it."""


@dataclass(frozen=True)
class Rater:
    """One row of the table of raters."""

    number: int
    participant: str  # as Prolific knows them. It is in no export.
    key: str  # their browser's secret
    list: int
    replaced: bool
    done: int
    active: float
    seen: float
    session: str  # Prolific's study and session

    @property
    def pseudonym(self) -> str:
        return f"r{self.number:03}"


class Store:
    """A study's database. One thread uses it at a time, but several processes may share the file."""

    def __init__(self, folder: Path, study: Study) -> None:
        self._study = study
        self._path = folder / RATINGS
        self.steps = len(study.practice) + len(study.lists[0])
        with self._store_errors():
            self._db = sqlite3.connect(self._path, timeout=10, isolation_level=None, check_same_thread=False)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not (version := self._db.execute("PRAGMA user_version").fetchone()[0]):
                self._db.executescript(f"BEGIN IMMEDIATE; {_TABLES} COMMIT;")
            else:
                require_format(f"{self._path} holds ratings", version, FORMAT_VERSION)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def raters(self, where: str = "1", *values: object) -> list[Rater]:
        """Return the raters who meet an SQL condition, whose parameters are `values`."""
        with self._store_errors():
            return [Rater(*row) for row in self._db.execute(f"SELECT * FROM raters WHERE {where}", values)]

    def known(self, participant: str) -> Rater | None:
        """Return the rater with this participant id, or None."""
        return next(iter(self.raters("participant = ?", participant)), None)

    def _with_key(self, key: str) -> Rater | None:
        """Return the rater whose browser has this key, or None."""
        return next(iter(self.raters("key = ?", key)), None)

    def free_list(self, patience: float) -> int | None:
        """Return the number of a list for a new rater, or None if the study is full.

        It is one that nobody has, or else that of the unfinished rater who has been away longest, if that is
        over `patience` seconds.
        """
        current = self.raters("NOT replaced")
        if free := set(range(len(self._study.lists))) - {rater.list for rater in current}:
            return min(free)
        away = [r for r in current if r.done < self.steps and r.seen < time.time() - patience]
        return min(away, key=lambda rater: rater.seen).list if away else None

    def release(self, number: int) -> None:
        """Leave this rater's list to the next who joins."""
        with self._transaction():
            self._db.execute("UPDATE raters SET replaced = 1 WHERE number = ?", (number,))

    def join(self, participant: str, session: str, patience: float) -> Rater | None:
        """Return this participant's rater, who is added if new, or None if the study is full.

        A newcomer rates the whole list of a rater who left, which keeps the design balanced.
        """
        with self._transaction():
            if not self.known(participant) and (free := self.free_list(patience)) is not None:
                self._db.execute("UPDATE raters SET replaced = 1 WHERE list = ?", (free,))
                self._db.execute(
                    "INSERT INTO raters (participant, key, list, active, session) VALUES (?, ?, ?, ?, ?)",
                    (participant, secrets.token_urlsafe(18), free, time.time(), session),
                )
            self._db.execute("UPDATE raters SET seen = ? WHERE participant = ?", (time.time(), participant))
            return self.known(participant)

    def rate(self, key: str, step: int, scores: Mapping[str, int]) -> Rater | None:
        """Record the answers for a step, and return the rater, or None if the key is unknown.

        Only the step that is due counts, so a rating that is sent twice is kept once.
        """
        with self._transaction():
            rater = self._with_key(key)
            now = time.time()
            if rater and not rater.replaced and step == rater.done < self.steps:
                if (place := step - len(self._study.practice)) >= 0:
                    row = (rater.number, place, *map(scores.get, SCALES), max(0, now - rater.active))
                    self._db.execute(f"INSERT INTO ratings VALUES ({', '.join('?' * len(row))})", row)
                self._db.execute(
                    "UPDATE raters SET done = ?, active = ?, seen = ? WHERE key = ?",
                    (step + 1, now, now, key),
                )
            return self._with_key(key)

    def status(self, rater: Rater) -> str:
        """Return `REPLACED`, `FINISHED` or `UNFINISHED`."""
        return REPLACED if rater.replaced else FINISHED if rater.done == self.steps else UNFINISHED

    def ratings(self) -> list[Rating]:
        """Return every rating, under its rater's pseudonym."""
        with self._store_errors():
            rows = self._db.execute("SELECT * FROM ratings ORDER BY rater, place").fetchall()
        study = self._study
        raters = {rater.number: rater for rater in self.raters()}
        found = []
        for number, place, *scores, seconds in rows:
            rater = raters[number]
            sequence, system = study.lists[rater.list][place]
            names = rater.pseudonym, study.sequences[sequence].id, study.systems[system]
            found.append(
                Rating(*names, dict(zip(SCALES, scores, strict=True)), round(seconds, 1), self.status(rater))
            )
        return found

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Hold the write lock for one transaction."""
        with self._store_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        """Turn SQLite's errors into `StoreError`."""
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(
                f"Cannot use {self._path}: {first_line(error)}. Check the free space and the permissions."
            ) from None
