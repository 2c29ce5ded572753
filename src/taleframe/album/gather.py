"""From what a user gives to the photos of one story: found in folders, read, ordered and chosen."""

import io
import os
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import IO, Literal

from PIL import Image

from taleframe.album import MAX_PHOTOS, Order
from taleframe.album.choose import THUMBNAIL_SIDE, choose
from taleframe.album.decode import MAX_BYTES, decode, photo_errors, upright
from taleframe.album.order import by_name, by_time, capture_time, read_photo
from taleframe.errors import PhotoError, TaleframeError, a_few, first_line
from taleframe.files import StrPath, user_path
from taleframe.progress import log, progress
from taleframe.story import Photo

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .heic .heif .hif .png .webp .avif .tif .tiff .gif .bmp".split()
)
MAX_ENTRIES = 200_000  # a whole disk named by mistake is refused in seconds
ALL_UP_TO = 8  # a folder of so many photos is told whole
USUAL_COUNT = 5  # and so many are chosen from a larger one

_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}
_KEPT_SIDE = 1500  # of a PIL image: no model or page reads more

Source = StrPath | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Photo
Count = int | Literal["all"] | None


def gather(sources: Iterable[Source], count: Count = None, order: Order | None = None) -> list[Photo]:
    """Return a story's photos. Single ones keep their order; folders are pooled, ordered and chosen from."""
    given = [_located(source, number) for number, source in enumerate(sources, start=1)]
    if not given:
        raise TaleframeError("There are no photos to tell of. Name a folder or some files.")
    folders = [each for each in given if isinstance(each, Path) and each.is_dir()]
    singles = [each for each in given if each not in folders]
    choosing = not folders and isinstance(count, int) and count < len(singles)
    if not choosing:
        _require_few(len(singles))
    photos = [each if isinstance(each, Photo) else read_photo(each) for each in singles]
    if choosing and isinstance(count, int):
        return _choose(_ordered(photos, order) if order else photos, count)
    for photo in photos:
        decode(photo, THUMBNAIL_SIDE)  # now, and not after the model has loaded
    if folders:
        at = given.index(folders[0])
        photos[at:at] = _from_folders(folders, photos, count, order)
    _require_few(len(photos))
    return _ordered(photos, order) if order and singles else photos


def _located(source: Source, number: int) -> Path | Photo:
    """Return the path of a file or folder that exists, or read a photo that is given in memory."""
    name = Path(f"<photo {number}>")
    if isinstance(source, Photo):
        return source if source.content is None else Photo(name, source.taken, source.content)
    if isinstance(source, str | os.PathLike):
        if not (path := user_path(source)).exists():
            raise TaleframeError(f"There is no photo or folder at {path}. Check the path.")
        return path
    with photo_errors(name):
        if isinstance(source, Image.Image):
            taken = capture_time(source)
            upright(source, _KEPT_SIDE).save(buffer := io.BytesIO(), "PNG", compress_level=1)
            return Photo(name, taken, buffer.getvalue())
        if isinstance(source, bytes | bytearray | memoryview):
            return read_photo(Photo(name, content=bytes(source)))
        if isinstance(source, io.TextIOBase) or getattr(source, "closed", False):
            raise PhotoError(name, "its file is not open in binary mode")
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)  # as Pillow does: the caller may just have written or read it
        return read_photo(Photo(name, content=source.read(MAX_BYTES + 1)))


def _require_few(count: int) -> None:
    if count > MAX_PHOTOS:
        raise TaleframeError(
            f"{count:,} photos are over the limit of {MAX_PHOTOS} for one story. Set `photos` to fewer."
        )


def _from_folders(
    folders: list[Path], singles: list[Photo], count: Count, order: Order | None
) -> list[Photo]:
    """Return the chosen photos of these folders in order, without those that are among `singles`."""
    named = {os.path.realpath(photo.path) for photo in singles}
    paths = {os.path.realpath(path): path for folder in folders for path in sorted(find(folder))}
    readable = []
    with progress("Reading photos", len(paths)) as advance:
        for path in (path for target, path in paths.items() if target not in named):
            try:
                readable.append(read_photo(path))
            except PhotoError as error:
                _skip(error)
            advance()
    if count == "all":
        _require_few(len(readable))
    # A damaged file must not count towards the size of a small folder.
    if count == "all" or len(readable) <= max(2 * ALL_UP_TO, count if isinstance(count, int) else 0):
        readable = [photo for photo in readable if _thumbnail(photo)]
    if not isinstance(count, int):
        count = len(readable) if count == "all" or len(readable) <= ALL_UP_TO else USUAL_COUNT
    chosen = _choose(_ordered(readable, order), count) if readable else []
    if not chosen and not singles:
        raise TaleframeError(
            f"There is no readable photo in {a_few(folders)}. Name a folder of JPEG, HEIC, PNG, WebP, AVIF, "
            "TIFF or GIF files."
        )
    return chosen


def _ordered(photos: list[Photo], order: Order | None) -> list[Photo]:
    if order == "name":
        log.info("Ordered by name.")
        return by_name(photos)
    for photo in by_name([photo for photo in photos if not photo.taken]):
        if _thumbnail(photo):  # only a readable photo may change the rule
            report = log.warning if order == "time" else log.info
            report("Ordered by name, since %s has no capture time.", photo.path.name)
            return by_name(photos)
    log.info("Ordered by capture time.")
    return by_time([photo for photo in photos if photo.taken])


def _choose(photos: list[Photo], count: int) -> list[Photo]:
    if len(photos) <= count:
        return photos
    chosen = choose(photos, count, _thumbnail)
    if chosen:
        short = " (the others look the same)" if len(chosen) < count else ""
        names = ", ".join(photo.path.name for photo in chosen)
        log.info("Chose %d of %s photos%s: %s.", len(chosen), f"{len(photos):,}", short, names)
    return chosen


def _thumbnail(photo: Photo) -> Image.Image | None:
    try:
        return decode(photo, THUMBNAIL_SIDE)
    except PhotoError as error:
        _skip(error)
        return None


def _skip(error: PhotoError) -> None:
    log.warning("Skipped %s: %s.", error.path, error.reason)


def find(folder: Path) -> list[Path]:
    """Return the files with a photo's suffix in this folder and below it, but for hidden ones."""
    photos = list[Path]()
    entries = 0
    for root, folders, names in os.walk(folder, onerror=_warn):
        entries += len(folders) + len(names)
        if entries > MAX_ENTRIES:
            raise TaleframeError(f"{folder} holds over {MAX_ENTRIES:,} files. Name the folder of one album.")
        folders[:] = [name for name in folders if not _is_hidden(name)]
        photos += [
            Path(root, name) for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES
        ]
    return photos


def is_clutter(name: PurePath) -> bool:
    """Return whether `find` would pass over a file of this name. One with no suffix may be a photo."""
    return any(map(_is_hidden, name.parts)) or name.suffix.lower() not in ("", *SUFFIXES)


def _is_hidden(name: str) -> bool:
    return name[0] == "." or name.lower() in _SYSTEM_FOLDERS


def _warn(error: OSError) -> None:
    log.warning("Skipped %s: %s.", error.filename, first_line(error))
