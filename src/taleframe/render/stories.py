"""Stories as text, JSON, Markdown and HTML. A new format is one function and one line in `FORMATS`."""

from collections.abc import Callable
from pathlib import Path

from taleframe.corpus.stories_file import line_of
from taleframe.render.page import page
from taleframe.render.plain import markdown, text
from taleframe.story import Story

# Each takes the story, and the folder that paths to its photos are relative to.
FORMATS: dict[str, Callable[[Story, Path], str]] = {
    "text": text,
    "json": line_of,
    "md": markdown,
    "html": page,
}
