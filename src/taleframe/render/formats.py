"""Choosing a document's format."""

from collections.abc import Collection
from pathlib import Path

from taleframe.album.gather import SUFFIXES
from taleframe.errors import TaleframeError, one_of

_SPELLINGS = {"jsonl": "json", "markdown": "md", "htm": "html", "tex": "latex"}


def choose(name: str | None, file: Path | None, formats: Collection[str]) -> str:
    """The format that is asked for, else the one that the file's suffix shows, else the first."""
    suffix = file.suffix.lower() if file else ""
    if suffix in SUFFIXES:
        raise TaleframeError(f"{file} is the name of a photo. Write to a .html, .json or .txt file.")
    if name:
        return one_of("format", name, formats)
    shown = _SPELLINGS.get(suffix[1:], suffix[1:])
    return shown if shown in formats else next(iter(formats))
