"""A story as one HTML file that holds its photos and loads nothing."""

import base64
import io
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import jinja2
from PIL import Image

from taleframe.album.decode import decode
from taleframe.album.order import inspect
from taleframe.render.plain import heading
from taleframe.story import Story
from taleframe.text import one_line

_LONGEST_SIDE = 1500  # sharp on a laptop, and five photos still fit in an email
_QUALITY = 82


@dataclass(frozen=True)
class _Plate:
    jpeg: str  # in base 64
    width: int
    height: int
    passage: str


def page(story: Story, folder: Path) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("taleframe.render"),
        autoescape=True,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("story.html").render(
        heading=heading(story),
        dates=_dates(story),
        plates=[_plate(photo, passage) for photo, passage in zip(story.photos, story.sentences, strict=True)],
    )


def _plate(photo: Path, passage: str) -> _Plate:
    picture = decode(photo, _LONGEST_SIDE)  # pixels alone: no position, camera or file name reaches the page
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
    picture.save(buffer := io.BytesIO(), "JPEG", quality=_QUALITY, optimize=True)
    return _Plate(
        base64.b64encode(buffer.getvalue()).decode(), picture.width, picture.height, one_line(passage)
    )


def _dates(story: Story) -> str:
    """When the photos were taken, if every one says."""
    days = [time.date() for photo in story.photos if (time := inspect(photo).taken)]
    if len(days) < len(story.photos):
        return ""
    first, last = min(days), max(days)
    if (first.year, first.month) == (last.year, last.month):
        return _day(last) if first == last else f"{first.day}–{_day(last)}"
    return f"{_day(first)} – {_day(last)}"


def _day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"
