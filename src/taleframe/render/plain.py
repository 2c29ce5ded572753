"""A story as plain text and as Markdown."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from taleframe.files import relative_path
from taleframe.story import Story
from taleframe.text import one_line


def heading(story: Story) -> str:
    return one_line(story.title or story.topic) or "A story"


def text(story: Story, folder: Path) -> str:
    """One passage a line."""
    lines = [story.title, ""] if story.title else []
    return "".join(one_line(line) + "\n" for line in (*lines, *story.sentences))


def markdown(story: Story, folder: Path) -> str:
    blocks = [f"# {_escaped(heading(story))}"]
    for number, (photo, passage) in enumerate(zip(story.photos, story.sentences, strict=True), start=1):
        blocks += [
            f"![Photo {number}]({quote(os.fsencode(relative_path(photo, folder)))})",
            _escaped(passage),
        ]
    return "\n\n".join(blocks) + "\n"


def _escaped(line: str) -> str:
    # Entities, since not every renderer honours a backslash before these. Site generators run `{{ }}`.
    line = re.sub(r"[\\`*_\[\]#|~$]", r"\\\g<0>", one_line(line))
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("{", "&#123;")
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+]))", r"\1\\", line)  # else it would start a list
