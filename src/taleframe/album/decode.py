"""Reading one photo: its capture time, and its pixels upright and in sRGB.

It touches none of Pillow's process-wide switches.
"""

import hashlib
import io
import mmap
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from pillow_heif import HeifImageFile, is_supported

from taleframe.album import jpeg
from taleframe.errors import PhotoError, first_line
from taleframe.progress import log
from taleframe.story import Photo

MAX_PIXELS = 260_000_000  # the largest phone sensors have 200 million
MAX_BYTES = 2**30

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP")
_TAGS = ExifTags.Base
_CLOCKS = (
    (_TAGS.DateTimeOriginal, _TAGS.SubsecTimeOriginal, _TAGS.OffsetTimeOriginal),
    (_TAGS.DateTimeDigitized, _TAGS.SubsecTimeDigitized, _TAGS.OffsetTimeDigitized),
)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(photo: Photo | Path, side: int) -> Image.Image:
    """Return the first frame in sRGB with no metadata, shrunk so that its shorter side is at most `side`."""
    with opened(photo) as source:
        size = _scaled(source, side)
        return upright(_pixels(photo if isinstance(photo, Path) else photo.path, source, size), side)


def read_photo(photo: Photo | Path) -> Photo:
    """Read a photo's capture time from its header. Raises `PhotoError` if the file is damaged."""
    with opened(photo) as source:
        taken = capture_time(source)
        suspect = _ends_early(source)
    if suspect:
        decode(photo, 64)
    return Photo(photo, taken) if isinstance(photo, Path) else replace(photo, taken=taken)


def content_key(photo: Photo | Path) -> str:
    """Return a name for a photo's bytes. Raises `PhotoError` if its header cannot be read."""
    with opened(photo), _open_file(photo) as file:
        return "photo:" + hashlib.file_digest(file, "sha256").hexdigest()


def upright(picture: Image.Image, side: int) -> Image.Image:
    """Turn, shrink and convert a picture as `decode` does."""
    picture.load()  # first: the TIFF and HEIF readers turn the pixels themselves and clear the tag
    turn = _UPRIGHT.get(read_exif(picture).get(ExifTags.Base.Orientation, 1))
    small = _eight_bit(picture).resize(_scaled(picture, side), Image.Resampling.LANCZOS, reducing_gap=3)
    result = _to_srgb(small, picture.info.get("icc_profile"))
    result = result if turn is None else result.transpose(turn)
    return Image.frombytes("RGB", result.size, result.tobytes())


def shrunk(photo: Photo | Path, longest_side: int) -> Image.Image:
    """Decode a photo so that its longer side is at most `longest_side`."""
    picture = decode(photo, longest_side)
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    return picture


def as_jpeg(picture: Image.Image, quality: int = 82, taken: datetime | None = None) -> bytes:
    """Encode a picture as a JPEG whose only metadata is `taken`."""
    tags = Image.Exif()
    if taken:
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality, optimize=True, exif=tags if taken else b"")
    return buffer.getvalue()


@contextmanager
def opened(photo: Photo | Path) -> Iterator[ImageFile.ImageFile]:
    """Yield the photo with only its header read. Whatever goes wrong inside becomes a `PhotoError`."""
    photo = Photo(photo) if isinstance(photo, Path) else photo
    with photo_errors(photo.path), _open_file(photo) as file:
        source = _identify(photo.path, file)
        if (pixels := source.width * source.height) > MAX_PIXELS:
            limit = MAX_PIXELS // 10**6
            raise PhotoError(photo.path, f"its {pixels / 1e6:,.0f} megapixels are over the limit of {limit}")
        yield source


def _open_file(photo: Photo | Path) -> io.BufferedReader | io.BytesIO:
    """Open a photo's bytes, on disk or in memory. Raises `PhotoError` if there are none or too many."""
    photo = Photo(photo) if isinstance(photo, Path) else photo
    path = photo.path
    if photo.content is None and not path.is_file():
        absent = "it is a link that leads to no file" if path.is_symlink() else "there is no such file"
        raise PhotoError(path, "it is not a file" if path.exists() else absent)
    size = path.stat().st_size if photo.content is None else len(photo.content)
    if not 0 < size <= MAX_BYTES:
        raise PhotoError(path, "it is over the limit of 1 GB" if size else "the file is empty")
    return path.open("rb") if photo.content is None else io.BytesIO(photo.content)


@contextmanager
def photo_errors(path: Path) -> Iterator[None]:
    """Raise any failure to read a photo as a `PhotoError`, and hide Pillow's warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except PhotoError:
        raise
    except PermissionError:
        raise PhotoError(path, "permission is denied") from None
    except Exception as error:  # decoders raise nearly every built-in error on a damaged file
        raise PhotoError(path, f"it is damaged ({first_line(error)})") from error


def read_exif(picture: Image.Image, directory: int | None = None) -> dict[int, Any]:
    """Return the tags of one Exif directory, or the main one's orientation. Damaged Exif has no tags."""
    try:
        # PNG's own method would decode the pixels, in case the tags come after them.
        tags = Image.Image.getexif(picture)
        orientation = ExifTags.Base.Orientation
        return tags.get_ifd(directory) if directory else {orientation: int(tags.get(orientation, 1))}
    except Exception as error:  # it fails in many ways, and none harms the pixels
        log.debug("Ignored damaged Exif: %s", first_line(error))
        return {}


def capture_time(source: Image.Image) -> datetime | None:
    """Return the time in the Exif sub-IFD. The main directory's DateTime is that of the last edit."""
    tags = read_exif(source, ExifTags.IFD.Exif)
    for clock in _CLOCKS:
        stamp, fraction, offset = (_text(tags.get(tag, "")) for tag in clock)
        with suppress(ValueError, OverflowError):
            year, month, day, hour, minute, second = map(int, re.findall(r"\d+", stamp)[:6])
            microsecond = int(fraction.ljust(6, "0")[:6]) if fraction.isdecimal() else 0
            return datetime(year, month, day, hour, minute, second, microsecond, _zone(offset))
    return None


def _text(value: object) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0 ")


def _zone(offset: str) -> timezone | None:
    if match := re.fullmatch(r"([+-])([01]\d):?([0-5]\d)", offset):
        return timezone(int(match[1] + "1") * timedelta(hours=int(match[2]), minutes=int(match[3])))
    return UTC if offset == "Z" else None


def _ends_early(source: ImageFile.ImageFile) -> bool:
    """Return whether this is a JPEG whose main picture has no end marker. It decodes nothing."""
    if source.format != "JPEG" or source.fp is None:
        return False
    if isinstance(source.fp, io.BytesIO):
        return source.fp.getvalue().rfind(jpeg.END_MARKER, source.info["first_scan"]) < 0
    with mmap.mmap(source.fp.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.rfind(jpeg.END_MARKER, source.info["first_scan"]) < 0


def _identify(path: Path, file: IO[bytes]) -> ImageFile.ImageFile:
    """Pick a reader by content. `Image.open` would apply the host's pixel limit before we can draft."""
    Image.init()
    start = file.read(32)
    file.seek(0)
    for name in _FORMATS:
        reader, accepts = Image.OPEN.get(name, (None, None))
        if reader and accepts and accepts(start) is True and not _is_heic(start):
            # The plain JPEG class reads an MPO's first frame, and stops just past its first scan header.
            source = JpegImageFile(file) if name == "JPEG" else reader(file, "")
            source.info["first_scan"] = file.tell()
            return source
    if is_supported(start):
        heif: ImageFile.ImageFile = HeifImageFile(file)
        return heif
    raise PhotoError(path, "it is not a JPEG, HEIC, PNG, WebP, AVIF, TIFF, GIF or BMP picture")


def _is_heic(start: bytes) -> bool:
    """Tell HEIC from AVIF. They share a container, and Pillow's AVIF reader claims its generic brands."""
    return start[4:8] == b"ftyp" and b"avi" not in start[8:]


def _scaled(picture: Image.Image, side: int) -> tuple[int, int]:
    """Return the size at which the picture's shorter side is at most `side`."""
    scale = min(1.0, side / min(picture.size))
    return max(1, round(picture.width * scale)), max(1, round(picture.height * scale))


def _pixels(path: Path, source: ImageFile.ImageFile, size: tuple[int, int]) -> Image.Image:
    """Load at the smallest scale that the format offers and that still covers `size`."""
    cut = _ends_early(source)
    height = source.height
    first_scan = source.info.get("first_scan", 0)
    if cut and source.fp:
        source.fp.seek(0)
        data = source.fp.read().rstrip(b"\0")  # an interrupted copy leaves zeros
        source = JpegImageFile(io.BytesIO(data + jpeg.END_MARKER))
        if source.info.get("progressive") and not jpeg.has_every_scan(
            data, first_scan, len(source.getbands())
        ):
            raise PhotoError(path, "the file is cut short")
    source.draft(None, size)
    source.load()
    if cut and not source.info.get("progressive") and not jpeg.has_nearly_every_row(source, height):
        raise PhotoError(path, "the file is cut short")
    return source


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Convert to a mode that resizes smoothly, with transparency on white."""
    if picture.mode.startswith(("I", "F")):  # `convert` would clip these to white
        values = np.asarray(picture)
        peak = np.nanmax(values)
        white = 65535 if picture.mode.startswith("I;16") or peak > 255 else 1 if peak <= 1 else 255
        grey = np.nan_to_num(values.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
        if "transparency" in picture.info:
            grey[values == picture.info["transparency"]] = 255
        return Image.fromarray(grey)
    if picture.has_transparency_data:
        layer = picture.convert("RGBA")
        page = Image.new("RGB", picture.size, "white")
        page.paste(layer, mask=layer)
        return page
    return picture if picture.mode in ("RGB", "L", "CMYK") else picture.convert("RGB")


def _to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply the embedded colour profile: phones shoot in Display P3, and print files are CMYK."""
    if profile:
        with suppress(ImageCms.PyCMSError, OSError):  # viewers ignore a damaged profile too
            source = io.BytesIO(profile)
            target = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, source, target, outputMode="RGB") or picture
    return picture.convert("RGB")
