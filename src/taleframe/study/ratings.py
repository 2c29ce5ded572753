"""Read and write the ratings file."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from taleframe.errors import TaleframeError, a_few
from taleframe.files import read_text
from taleframe.progress import log
from taleframe.render.escape import sheet
from taleframe.study.texts import SCALES
from taleframe.text import one_line

FINISHED = "finished"
UNFINISHED = "unfinished"
REPLACED = "replaced"

_NAMES = ("rater", "sequence", "system")
_COLUMNS = (*_NAMES, *SCALES, "seconds", "status")
_SPELLINGS = {"correspondence": "grounding", "visualgrounding": "grounding"}
_MISSING = ("", "na", "n/a", "nan", "-")
_TITLE_LINES = 50


@dataclass(frozen=True)
class Rating:
    """One rater's answers for one story."""

    rater: str
    sequence: str
    system: str
    scores: Mapping[str, float]  # by scale; a file may lack some
    seconds: float | None = None
    status: str = FINISHED  # the rater's. A replaced rater's items were rated again by another.


def as_csv(ratings: Sequence[Rating]) -> str:
    """Return the text of a ratings file."""
    rows = ([r.rater, r.sequence, r.system, *map(r.scores.get, SCALES), r.seconds, r.status] for r in ratings)
    return sheet([_COLUMNS, *rows])


def read_csv(path: Path) -> list[Rating]:
    """Read a ratings file. Names that differ only in letter case or spacing are one name."""
    spellings: dict[tuple[str, str], str] = {}
    found = dict[tuple[str, ...], Rating]()
    lines = dict[tuple[str, ...], int]()
    copies = 0
    for line, row in _rows(path):
        where = f"{path}, line {line}"
        if lacking := [name for name in _NAMES if not row.get(name)]:
            raise TaleframeError(f"{where}: the {lacking[0]} is missing. Fill it in, or remove the row.")
        if rounded := [row[name] for name in _NAMES if re.fullmatch(r"\d[.,]\d+E\+\d+", row[name])]:
            raise TaleframeError(
                f"{where}: a spreadsheet has rounded an id to {rounded[0]}. Save ids as text."
            )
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
    """Yield each row under the header, with its line number."""
    lines = read_text(path).split("\n")
    line = 0
    try:
        start, separator, header = _header(lines, path)
        columns = list(map(_column, header))
        if twice := [name for name in _COLUMNS if columns.count(name) > 1]:
            raise TaleframeError(f"{path} has two columns for {twice[0]}. Keep one.")
        if unknown := [head for head in header if head and _column(head) not in _COLUMNS]:
            log.warning("%s: these columns are not read: %s.", path, a_few(unknown))
        reader = csv.reader(lines[(line := start) :], delimiter=separator, skipinitialspace=True, strict=True)
        for row in reader:
            line = start + reader.line_num
            cells = list(map(one_line, row))
            if any(cells[len(header) :]):
                raise TaleframeError(f"{path}, line {line}: there are more cells than columns. Mend it.")
            if any(cells) and cells != header:  # which recurs in files that were joined
                yield line, dict(zip(columns, cells, strict=False))
    except csv.Error as error:
        raise TaleframeError(f"{path}, line {line + 1}: {error}. Check its quotation marks.") from None


def _header(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """Find the header, and return its line number, its separator and its cells."""
    for (number, line), separator in product(enumerate(lines[:_TITLE_LINES], start=1), ",;\t|"):
        cells = list(map(one_line, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
        if set(_NAMES) < set(map(_column, cells)) & {*_NAMES, *SCALES}:
            return number, separator, cells
    raise TaleframeError(f"{path} has no header. It needs the columns {', '.join((*_NAMES, *SCALES))}.")


def _column(heading: str) -> str:
    """Return the column that a heading stands for. "Rater ID" is `rater`."""
    name = "".join(filter(str.isalpha, heading.lower()))
    return _SPELLINGS.get(name, name.removesuffix("id"))


def _number(cell: str, column: str, where: str) -> float | None:
    """Parse a rating or a time, or return None for a cell that is marked as missing."""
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
