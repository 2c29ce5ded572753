"""Ratings, and the ratings file."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from taleframe.errors import TaleframeError
from taleframe.files import read_text
from taleframe.progress import log
from taleframe.render.escape import sheet
from taleframe.study.texts import SCALES
from taleframe.text import one_line

FINISHED, UNFINISHED, REPLACED = "finished", "unfinished", "replaced"

_NAMES = ("rater", "sequence", "system")
_COLUMNS = (*_NAMES, *SCALES, "seconds", "status")
_SPELLINGS = {"correspondence": "grounding", "visualgrounding": "grounding"}
_MISSING = ("", "na", "n/a", "nan", "-")
_TITLE_LINES = 20


@dataclass(frozen=True)
class Rating:
    rater: str
    sequence: str
    system: str
    scores: Mapping[str, float]  # by scale; a file may lack some
    seconds: float | None = None
    status: str = FINISHED  # the rater's. A replaced rater's items were rated again by another.


def as_csv(ratings: Sequence[Rating]) -> str:
    rows = ([r.rater, r.sequence, r.system, *map(r.scores.get, SCALES), r.seconds, r.status] for r in ratings)
    return sheet([_COLUMNS, *rows])


def read_csv(path: Path) -> list[Rating]:
    """Names that differ only in letter case or spacing are one name."""
    spellings: dict[tuple[str, str], str] = {}
    found, lines, copies = dict[tuple[str, ...], Rating](), dict[tuple[str, ...], int](), 0
    for line, row in _rows(path):
        where = f"{path}, line {line}"
        if lacking := [name for name in _NAMES if not row.get(name)]:
            raise TaleframeError(f"{where}: the {lacking[0]} is missing. Fill it in, or remove the row.")
        # A spreadsheet's mark for text, which our own files put before what could pass for a formula.
        named = {name: re.sub(r"^'(?=[=+@-])", "", row[name]) for name in _NAMES}
        key = tuple(spellings.setdefault((name, text.casefold()), text) for name, text in named.items())
        numbers = {name: _number(row.get(name, ""), name, where) for name in (*SCALES, "seconds")}
        scores = {scale: value for scale in SCALES if (value := numbers[scale]) is not None}
        rating = Rating(
            key[0], key[1], key[2], scores, numbers["seconds"], row.get("status", "").lower() or FINISHED
        )
        if found.setdefault(key, rating).scores != scores:
            raise TaleframeError(
                f"{where}: {key[0]} rated this story otherwise on line {lines[key]}. Keep one."
            )
        copies += lines.setdefault(key, line) != line
    if copies:
        log.warning("%s repeats %d rows. Each is counted once.", path, copies)
    return list(found.values())


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the header, with their line numbers. The header shows which separator is in use."""
    text = read_text(path)
    try:
        for separator in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = (cells for row in reader if any(cells := list(map(one_line, row))))
            for _, header in zip(range(_TITLE_LINES), rows, strict=False):
                if set(_NAMES) < set(columns := list(map(_column, header))) & {*_NAMES, *SCALES}:
                    if twice := [name for name in _COLUMNS if columns.count(name) > 1]:
                        raise TaleframeError(f"{path} has two columns for {twice[0]}. Keep one.")
                    for cells in (cells for cells in rows if cells != header):  # as in files that were joined
                        if any(cells[len(header) :]):
                            raise TaleframeError(
                                f"{path}, line {reader.line_num}: there are more cells than columns. Mend it."
                            )
                        yield reader.line_num, dict(zip(columns, cells, strict=False))
                    return
    except csv.Error as error:
        raise TaleframeError(f"{path} is not a CSV file ({error}). Check its quotation marks.") from None
    raise TaleframeError(f"{path} has no header. It needs the columns {', '.join((*_NAMES, *SCALES))}.")


def _column(heading: str) -> str:
    name = "".join(filter(str.isalpha, heading.lower()))
    return _SPELLINGS.get(name, name.removesuffix("id"))


def _number(cell: str, column: str, where: str) -> float | None:
    if cell.lower() in _MISSING:
        return None
    value = float(cell.replace(",", ".")) if re.fullmatch(r"\d{1,9}([.,]\d*)?", cell) else -1.0
    if column in SCALES and not (1 <= value <= 5 and value.is_integer()):
        raise TaleframeError(
            f"{where}: {column} is {cell!r:.30}. Write a whole number from 1 to 5, or nothing."
        )
    if value < 0:
        raise TaleframeError(f"{where}: {column} is {cell!r:.30}. Write a number, or nothing.")
    return int(value) if column in SCALES else value
