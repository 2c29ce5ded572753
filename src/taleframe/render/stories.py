"""Stories as text, JSON, Markdown and HTML. A new format is one function and one line in `FORMATS`."""

import os
from collections.abc import Callable
from datetime import date
from pathlib import Path
from urllib.parse import quote

from taleframe.album.decode import read_photo
from taleframe.corpus.stories_file import line_of
from taleframe.files import relative_path
from taleframe.render.escape import for_markdown
from taleframe.render.html import embed, fill
from taleframe.story import Story, photos_of
from taleframe.text import one_line

_LONGEST_SIDE = 1500  # sharp on a laptop, and five photos still fit in an email


def heading(story: Story) -> str:
    """Return the title, else the topic, else a heading that fits any story."""
    return one_line(story.title or story.topic) or "A story"


def text(story: Story, folder: Path) -> str:
    """Write the title, and then one passage a line under any chapters' headings."""
    lines = [story.title, ""] if story.title else []
    chapters = _chapters(story)
    for at, passage in enumerate(story.sentences):
        if chapter := chapters.get(at):
            lines += ["", chapter] if at else [chapter]
        lines.append(passage)
    return "".join(one_line(line) + "\n" for line in lines)


def markdown(story: Story, folder: Path) -> str:
    """Write each passage under a link to its photo."""
    blocks = [f"# {for_markdown(heading(story))}"]
    chapters = _chapters(story)
    for number, (photo, passage) in enumerate(zip(story.photos, story.sentences, strict=True), start=1):
        if chapter := chapters.get(number - 1):
            blocks.append(f"## {for_markdown(chapter)}")
        blocks += [
            f"![Photo {number}]({quote(os.fsencode(relative_path(photo, folder)))})",
            for_markdown(passage),
        ]
    return "\n\n".join(blocks) + "\n"


def page(story: Story, folder: Path) -> str:
    """Write one HTML file that holds its photos and loads nothing."""
    plates = [
        (embed(photo, _LONGEST_SIDE), one_line(passage))
        for photo, passage in zip(photos_of(story), story.sentences, strict=True)
    ]
    return fill(
        "story.html", heading=heading(story), dates=_dates(story), chapters=_chapters(story), plates=plates
    )


def _chapters(story: Story) -> dict[int, str]:
    """Return each chapter's heading by the index of its first photo."""
    return {chapter.start: one_line(chapter.heading) for chapter in story.chapters}


def _dates(story: Story) -> str:
    """Return the days on which the photos were taken, if every one has a time."""
    read = (read_photo(photo) if isinstance(photo, Path) else photo for photo in photos_of(story))
    days = [photo.taken.date() for photo in read if photo.taken]
    if len(days) < len(story.photos):
        return ""
    first = min(days)
    last = max(days)
    if (first.year, first.month) == (last.year, last.month):
        return _day(last) if first == last else f"{first.day}–{_day(last)}"
    return f"{_day(first)} – {_day(last)}"


def _day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


# Each takes the story, and the folder that paths to its photos are relative to.
FORMATS: dict[str, Callable[[Story, Path], str]] = {
    "text": text,
    "json": line_of,
    "md": markdown,
    "html": page,
}
