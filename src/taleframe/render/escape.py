"""Escape a user's text, so that it stays text in each kind of document."""

import csv
import io
import re
from collections.abc import Iterable

from taleframe.text import one_line

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def for_markdown(line: str) -> str:
    """Return the text as one line with no active Markdown, HTML or template syntax."""
    # Entities, since not every renderer honours a backslash before these. Site generators run `{{ }}`.
    line = re.sub(r"[\\`*_\[\]#|~$]", r"\\\g<0>", one_line(line))
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("{", "&#123;")
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+]))", r"\1\\", line)  # else it would start a list


def for_latex(line: str) -> str:
    """Return the text as one line with LaTeX's special characters escaped."""
    return one_line(line).translate(str.maketrans(_LATEX))


def _for_spreadsheet(cell: str) -> str:
    cell = one_line(cell)
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell  # else it would be a formula


def sheet(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """Return the rows as CSV in which no text can be taken for a spreadsheet formula."""
    cells = ([_for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(cells)
    return text.getvalue()
