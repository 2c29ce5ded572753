"""A copy of a photo that is safe to show: upright pixels, with no position, camera or file name."""

import io
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from taleframe.album.decode import decode


def shrunk(photo: Path, longest_side: int) -> Image.Image:
    picture = decode(photo, longest_side)
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    return picture


def as_jpeg(picture: Image.Image, quality: int = 82, taken: datetime | None = None) -> bytes:
    tags = Image.Exif()
    if taken:
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality, optimize=True, exif=tags if taken else b"")
    return buffer.getvalue()
