"""From what a user gives to the photos of one story: found in folders, read, ordered and chosen."""

import io
import os
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import IO, Literal, cast

from natsort import natsorted, ns
from PIL import Image

from taleframe.album import MAX_PHOTOS, Order
from taleframe.album.choose import THUMBNAIL_SIDE, choose
from taleframe.album.decode import MAX_BYTES, capture_time, decode, photo_errors, read_photo, upright
from taleframe.errors import PhotoError, TaleframeError, a_few, first_line
from taleframe.files import StrPath, user_path
from taleframe.progress import log
from taleframe.story import Photo
from taleframe.text import one_line

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .heic .heif .hif .png .webp .avif .tif .tiff .gif .bmp".split()
)
MAX_ENTRIES = 200_000  # a whole disk named by mistake is refused in seconds
ALL_UP_TO = 8  # a folder of so many photos is told whole
USUAL_COUNT = 5  # and so many are chosen from a larger one

_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}
_KEPT_SIDE = 1500  # of a PIL image: no model or page reads more

Source = StrPath | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Photo
Sources = Source | Iterable[Source]
Count = int | Literal["all"] | None
OnRead = Callable[[int, int], None]  # takes how many of the folders' files are read, and how many there are


def listed(sources: Sources) -> list[Source]:
    """Return a lone source as a list of one. Strings, bytes and open files are iterable too."""
    lone = isinstance(sources, str | bytes | bytearray | memoryview) or hasattr(sources, "read")
    return cast(list[Source], list(sources) if isinstance(sources, Iterable) and not lone else [sources])


def gather(
    sources: Iterable[Source],
    count: Count = None,
    order: Order | None = None,
    on_read: OnRead = lambda *_: None,
    required: Collection[str] = (),
) -> list[Photo]:
    """Return a story's photos. Single ones keep their order; folders are pooled, ordered and chosen from.

    A photo with one of the `required` names, as `names_of` gives them, is always among the chosen.
    """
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
        return _choose(_ordered(photos, order) if order else photos, count, required)
    for photo in photos:
        decode(photo, THUMBNAIL_SIDE)  # now, and not after the model has loaded
    if folders:
        at = given.index(folders[0])
        photos[at:at] = _from_folders(folders, photos, count, order, on_read, required)
    _require_few(len(photos))
    return _ordered(photos, order) if order and singles else photos


def _located(source: Source, number: int) -> Path | Photo:
    """Return the path of a file or folder that exists, or read a photo that is given in memory."""
    name = Path(f"<photo {number}>")
    if isinstance(source, Photo):
        return source if source.content is None else replace(source, path=name)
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
        if not hasattr(source, "read"):
            raise PhotoError(name, f"{source!r:.40} is not a path, bytes, an open file or a PIL image")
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
    folders: list[Path],
    singles: list[Photo],
    count: Count,
    order: Order | None,
    on_read: OnRead,
    required: Collection[str],
) -> list[Photo]:
    """Return the chosen photos of these folders in order, without those that are among `singles`."""
    named = {os.path.realpath(photo.path) for photo in singles}
    paths = {os.path.realpath(path): path for folder in folders for path in sorted(find(folder))}
    readable = []
    for done, (target, path) in enumerate(paths.items()):
        on_read(done, len(paths))
        try:
            readable += [] if target in named else [read_photo(path)]
        except PhotoError as error:
            _skip(error)
    if count == "all":
        _require_few(len(readable))
    # A damaged file must not count towards the size of a small folder.
    if count == "all" or len(readable) <= max(2 * ALL_UP_TO, count if isinstance(count, int) else 0):
        readable = [photo for photo in readable if _thumbnail(photo)]
    if not isinstance(count, int):
        count = len(readable) if count == "all" or len(readable) <= ALL_UP_TO else USUAL_COUNT
    chosen = _choose(_ordered(readable, order), count, required) if readable else []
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


def names_of(path: Path) -> set[str]:
    """Return what a user may call a photo: its name, with or without the suffix, or its path."""
    return {fold_name(name) for name in (path.name, path.stem, path.absolute())}


def fold_name(name: StrPath) -> str:
    """Return one spelling of a photo's name in any letter case, or of its path from any folder."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises on "~unknown")
    return one_line(os.path.abspath(path) if len(path.parts) > 1 else path.name).casefold()  # noqa: PTH100


def by_name(photos: Sequence[Photo]) -> list[Photo]:
    """Sort by name, so that IMG_2 comes before IMG_10, in any letter case."""
    photos = sorted(photos, key=lambda photo: photo.path)  # settles IMG_01 against IMG_1
    return natsorted(photos, key=lambda photo: photo.path, alg=ns.PATH | ns.IGNORECASE)


def by_time(photos: Sequence[Photo]) -> list[Photo]:
    """Sort photos that all have a time. One with no zone takes that of the nearest photo that has one."""
    times = {photo.path: photo.taken for photo in photos if photo.taken}
    zoned = sorted((time for time in times.values() if time.tzinfo), key=_wall_clock)

    def instant(photo: Photo) -> datetime:
        time = times[photo.path]
        if time.tzinfo:
            return time
        at = bisect(zoned, time, key=_wall_clock)
        near = min(
            zoned[max(0, at - 1) : at + 1], key=lambda other: abs(_wall_clock(other) - time), default=None
        )
        return time.replace(tzinfo=near.tzinfo if near else UTC)

    return sorted(by_name(photos), key=instant)


def _wall_clock(time: datetime) -> datetime:
    return time.replace(tzinfo=None)


def _choose(photos: list[Photo], count: int, required: Collection[str]) -> list[Photo]:
    if len(photos) <= count:
        return photos
    wanted = {photo for photo in photos if required and not names_of(photo.path).isdisjoint(required)}
    if len(wanted) < count:
        wanted.update(
            choose([photo for photo in photos if photo not in wanted], count - len(wanted), _thumbnail)
        )
    chosen = [photo for photo in photos if photo in wanted]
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
