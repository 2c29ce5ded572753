"""Stories as text, JSON, Markdown and HTML. A new format is one function and one line in `WRITERS`."""

from collections.abc import Callable
from pathlib import Path

from taleframe.album.find import SUFFIXES
from taleframe.corpus.stories_file import line_of
from taleframe.errors import TaleframeError, one_of
from taleframe.render.page import page
from taleframe.render.plain import markdown, text
from taleframe.story import Story

# Each takes the story, and the folder that paths to its photos are relative to.
WRITERS: dict[str, Callable[[Story, Path], str]] = {
    "text": text,
    "json": line_of,
    "md": markdown,
    "html": page,
}

_BY_SUFFIX = {
    ".json": "json",
    ".jsonl": "json",
    ".md": "md",
    ".markdown": "md",
    ".html": "html",
    ".htm": "html",
}


def format_for(name: str | None, file: Path | None) -> str:
    """The format that is asked for, else the one that the file's suffix shows, else text."""
    suffix = file.suffix.lower() if file else ""
    if suffix in SUFFIXES:
        raise TaleframeError(
            f"{file} is the name of a photo. Write the story to a .html, .md, .json or .txt file."
        )
    return one_of("format", name, WRITERS) if name else _BY_SUFFIX.get(suffix, "text")
