"""Fill templates and embed photos, for the self-contained HTML pages."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import jinja2

from taleframe.album.decode import as_jpeg, shrunk
from taleframe.errors import PhotoError
from taleframe.story import Photo

ILLUSTRATED = 100  # sequences on one page; their thumbnails make about 7 MB

_THUMBNAIL = 300


@dataclass(frozen=True)
class Embedded:
    jpeg: str  # in base 64
    width: int
    height: int


def fill(template: str, **values: object) -> str:
    """Render a packaged template, with its values escaped."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("taleframe.render"),
        autoescape=True,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(template).render(values)


def embed(photo: Photo | Path, longest_side: int) -> Embedded:
    """Return a photo as a JPEG in base 64, no larger than `longest_side`."""
    picture = shrunk(photo, longest_side)
    return Embedded(base64.b64encode(as_jpeg(picture)).decode(), picture.width, picture.height)


def thumbnails(photos: Iterable[Path]) -> list[Embedded]:
    """Return a thumbnail of each photo that can be read."""
    found = []
    for photo in photos:
        with suppress(PhotoError):
            found.append(embed(photo, _THUMBNAIL))
    return found
