"""Reading one photo, upright and in sRGB, without touching Pillow's process-wide switches."""

import io
import mmap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from pillow_heif import HeifImageFile, is_supported

from taleframe.album import colour, jpeg
from taleframe.errors import PhotoError, first_line

MAX_PIXELS = 260_000_000  # the largest phone sensors have 200 million
MAX_BYTES = 2**30

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(path: Path, side: int) -> Image.Image:
    """The first frame in RGB with no metadata, shrunk so that its shorter side is at most `side`."""
    with opened(path) as source:
        scale = min(1.0, side / min(source.size))
        picture = _pixels(path, source, _scaled(source, scale))
        # Read after loading: the TIFF and HEIF readers turn the pixels themselves and clear the tag.
        turn = None
        with suppress(Exception):  # damaged EXIF fails in many ways, and none harms the pixels
            turn = _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
        profile = picture.info.get("icc_profile")
        size = _scaled(picture, min(1.0, side / min(picture.size)))
        small = colour.eight_bit(picture).resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
        result = colour.to_srgb(small, profile)
    result = result if turn is None else result.transpose(turn)
    return Image.frombytes("RGB", result.size, result.tobytes())


@contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """The photo with only its header read. Whatever goes wrong inside becomes a `PhotoError`."""
    try:
        if not path.is_file():
            raise PhotoError(path, "it is not a file" if path.exists() else "there is no such file")
        if not 0 < (size := path.stat().st_size) <= MAX_BYTES:
            raise PhotoError(path, "it is over the limit of 1 GB" if size else "the file is empty")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            source = _identify(path, file)
            if (pixels := source.width * source.height) > MAX_PIXELS:
                limit = MAX_PIXELS // 10**6
                raise PhotoError(path, f"its {pixels / 1e6:,.0f} megapixels are over the limit of {limit}")
            yield source
    except PhotoError:
        raise
    except PermissionError:
        raise PhotoError(path, "permission is denied") from None
    except Exception as error:  # decoders raise nearly every built-in error on a damaged file
        raise PhotoError(path, f"it is damaged ({first_line(error)})") from error


def ends_early(source: ImageFile.ImageFile) -> bool:
    """Whether this is a JPEG whose main picture has no end marker. It decodes nothing."""
    if source.format != "JPEG" or source.fp is None:
        return False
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
    """HEIC and AVIF share a container, and Pillow's AVIF reader claims its generic brands."""
    return start[4:8] == b"ftyp" and b"avi" not in start[8:]


def _scaled(picture: Image.Image, scale: float) -> tuple[int, int]:
    return max(1, round(picture.width * scale)), max(1, round(picture.height * scale))


def _pixels(path: Path, source: ImageFile.ImageFile, size: tuple[int, int]) -> Image.Image:
    """Load at the smallest scale that the format offers and that still covers `size`."""
    cut = ends_early(source)
    height = source.height
    first_scan = source.info.get("first_scan", 0)
    if cut:
        data = path.read_bytes().rstrip(b"\0")  # an interrupted copy leaves zeros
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
