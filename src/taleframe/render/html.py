"""What the self-contained pages share."""

import base64
import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import jinja2
from PIL import Image

from taleframe.album.decode import decode
from taleframe.errors import PhotoError

ILLUSTRATED = 100  # sequences on one page; their thumbnails make about 7 MB

_QUALITY, _THUMBNAIL = 82, 300


@dataclass(frozen=True)
class Embedded:
    jpeg: str  # in base 64
    width: int
    height: int


def fill(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("taleframe.render"),
        autoescape=True,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(template).render(values)


def embed(photo: Path, longest_side: int) -> Embedded:
    picture = decode(photo, longest_side)  # pixels alone: no position, camera or file name reaches the page
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    picture.save(buffer := io.BytesIO(), "JPEG", quality=_QUALITY, optimize=True)
    return Embedded(base64.b64encode(buffer.getvalue()).decode(), picture.width, picture.height)


def thumbnails(photos: Iterable[Path]) -> list[Embedded]:
    """Of those that can be read."""
    found = []
    for photo in photos:
        with suppress(PhotoError):
            found.append(embed(photo, _THUMBNAIL))
    return found
