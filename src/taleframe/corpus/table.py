"""Read a table whose rows are an id and a story.

Released tables quote nothing, so the csv module would take a story's quotation marks for its own.
"""

import re
from collections.abc import Collection
from pathlib import Path

from taleframe.errors import TaleframeError, a_few
from taleframe.progress import log

_ROW = re.compile(r'[ \ufeff]*"?(?P<key>[^\t,;"]*?)"? *(?P<separator>[\t,;])(?P<rest>.*)')
_QUOTED = r'"((?:[^"]|"")*+)"'
_NO_CELLS = " \t,;"
_HEADING_WORDS = 5  # a longer cell is a story, not the name of a column


def read(text: str, known: Collection[str], path: Path) -> list[tuple[str, str]] | None:
    """Return each row's id and story, or None if no line begins with a known id.

    `known` holds the data set's ids, which tell rows from a title and a header.
    """
    lines = [
        (at, line, _ROW.fullmatch(line))
        for at, line in enumerate(text.split("\n"), 1)
        if line.strip(_NO_CELLS)
    ]
    separator = next((row["separator"] for _, _, row in lines if row and row["key"] in known), None)
    if separator is None:
        return None
    rows: list[tuple[str, list[str]]] = []
    header = ""
    joined = []
    quotes = 0
    for number, line, row in lines:
        row = row if row and row["separator"] == separator else None
        key = row["key"] if row else line.strip()
        in_quotes = quotes % 2 == 1 and rows[-1][1][0].lstrip().startswith('"')
        # A word before a comma may be a story's own, so there an unknown id needs a digit.
        is_id = row and re.fullmatch(r"\S+" if rows and separator == "\t" else r"\S*\d\S*", key)
        if line == header:  # as in files that were joined
            continue
        if (key in known or is_id) and (separator == "\t" or not in_quotes):
            rows.append((key, [row["rest"] if row else ""]))
            quotes = rows[-1][1][0].count('"')
        elif rows:
            rows[-1][1].append(line)
            quotes += line.count('"')
            joined += [] if in_quotes else [number]
        else:
            header = line
            if row and len(row["rest"].split()) > _HEADING_WORDS:
                log.warning(
                    "%s, line %d: left out, since %r is not an id in the data set.", path, number, key
                )
    cells = [(key, " ".join(parts).rstrip(separator).strip()) for key, parts in rows]
    more = rf"{_QUOTED}{separator}|[\d.]+{separator}|.*{separator}[\d.]+$|.*\t"
    if re.sub(_QUOTED, "x", header).rstrip(_NO_CELLS).count(separator) > 1 or (
        2 * sum(bool(re.match(more, cell)) for _, cell in cells) > len(cells)
    ):
        raise TaleframeError(f"{path} has more than two columns. Keep two: the id and the story.")
    if joined:
        log.warning("%s: these lines have no id, and continue the story above: %s.", path, a_few(joined))
    return [
        (key, m[1].replace('""', '"') if (m := re.fullmatch(_QUOTED, cell)) else cell) for key, cell in cells
    ]
