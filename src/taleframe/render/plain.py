"""A story as plain text and as Markdown."""

import os
from pathlib import Path
from urllib.parse import quote

from taleframe.files import relative_path
from taleframe.render.escape import for_markdown
from taleframe.story import Story
from taleframe.text import one_line


def heading(story: Story) -> str:
    return one_line(story.title or story.topic) or "A story"


def text(story: Story, folder: Path) -> str:
    """One passage a line."""
    lines = [story.title, ""] if story.title else []
    return "".join(one_line(line) + "\n" for line in (*lines, *story.sentences))


def markdown(story: Story, folder: Path) -> str:
    blocks = [f"# {for_markdown(heading(story))}"]
    for number, (photo, passage) in enumerate(zip(story.photos, story.sentences, strict=True), start=1):
        blocks += [
            f"![Photo {number}]({quote(os.fsencode(relative_path(photo, folder)))})",
            for_markdown(passage),
        ]
    return "\n\n".join(blocks) + "\n"
