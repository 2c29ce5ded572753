"""A story as one HTML file that holds its photos and loads nothing."""

from datetime import date
from pathlib import Path

from taleframe.album.order import read_photo
from taleframe.render.html import embed, fill
from taleframe.render.plain import heading
from taleframe.story import Story, photos_of
from taleframe.text import one_line

_LONGEST_SIDE = 1500  # sharp on a laptop, and five photos still fit in an email


def page(story: Story, folder: Path) -> str:
    plates = [
        (embed(photo, _LONGEST_SIDE), one_line(passage))
        for photo, passage in zip(photos_of(story), story.sentences, strict=True)
    ]
    return fill("story.html", heading=heading(story), dates=_dates(story), plates=plates)


def _dates(story: Story) -> str:
    """When the photos were taken, if every one says."""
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
