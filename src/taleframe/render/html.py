"""What the self-contained pages share."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import jinja2
from PIL import Image

from taleframe.album.decode import decode

_QUALITY = 82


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
