"""From what a user names to the photos of one story."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from taleframe.album.choose import THUMBNAIL_SIDE, choose
from taleframe.album.decode import decode
from taleframe.album.find import find
from taleframe.album.order import Photo, by_name, by_time, inspect
from taleframe.errors import PhotoError, TaleframeError, a_few, one_of
from taleframe.progress import log, progress

ORDERS = ("time", "name")
ALL_UP_TO = 8
USUAL_COUNT = 5
MAX_PHOTOS = 500  # in one story


def gather(sources: Sequence[Path], count: int | str | None = None, order: str | None = None) -> list[Path]:
    """Files keep the order in which they are named. Folders are pooled, ordered and chosen from."""
    count = _count(count)
    order = order and one_of("order", order, ORDERS)
    if not sources:
        raise TaleframeError("There are no photos to tell of. Name a folder or some files.")
    if missing := [source for source in sources if not source.exists()]:
        raise TaleframeError(f"There is no photo or folder at {missing[0]}. Check the path.")
    folders = [s for s in sources if s.is_dir()]
    files = [s for s in sources if not s.is_dir()]
    if not folders and isinstance(count, int) and count < len(files):
        named = [inspect(file) for file in files]
        return _choose(_ordered(named, order) if order else named, count)
    _require_few(len(files))
    for file in files:
        decode(file, THUMBNAIL_SIDE)  # now, and not after the model has loaded
    photos = files
    if folders:
        at = list(sources).index(folders[0])
        photos = [*files[:at], *_from_folders(folders, files, count, order), *files[at:]]
    if order and files:
        photos = [photo.path for photo in _ordered([inspect(path) for path in photos], order)]
    _require_few(len(photos))
    return photos


def _count(count: int | str | None) -> int | str | None:
    text = str(count).strip().lower()
    if count is None or text == "all":
        return count and text
    if not text.isdecimal() or not 1 <= int(text) <= MAX_PHOTOS:
        raise TaleframeError(f"Cannot tell {count!r} photos. Give a number from 1 to {MAX_PHOTOS}, or all.")
    return int(text)


def _require_few(count: int) -> None:
    if count > MAX_PHOTOS:
        raise TaleframeError(
            f"{count:,} photos are over the limit of {MAX_PHOTOS} for one story. Use --photos N."
        )


def _from_folders(
    folders: list[Path], files: list[Path], count: int | str | None, order: str | None
) -> list[Path]:
    named = {file.resolve() for file in files}
    paths = {path.resolve(): path for folder in folders for path in sorted(find(folder))}
    readable = []
    with progress("Reading photos", len(paths)) as advance:
        for path in (path for real, path in paths.items() if real not in named):
            try:
                readable.append(inspect(path))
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
    if not chosen and not files:
        raise TaleframeError(
            f"There is no readable photo in {a_few(folders)}. Name a folder of JPEG, HEIC, PNG, WebP, AVIF, "
            "TIFF or GIF files."
        )
    return chosen


def _ordered(photos: list[Photo], order: str | None) -> list[Photo]:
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


def _choose(photos: list[Photo], count: int) -> list[Path]:
    if len(photos) <= count:
        return [photo.path for photo in photos]
    chosen = [photo.path for photo in choose(photos, count, _thumbnail)]
    if chosen:
        short = " (the others look the same)" if len(chosen) < count else ""
        names = ", ".join(path.name for path in chosen)
        log.info("Chose %d of %s photos%s: %s.", len(chosen), f"{len(photos):,}", short, names)
    return chosen


def _thumbnail(photo: Photo) -> Image.Image | None:
    try:
        return decode(photo.path, THUMBNAIL_SIDE)
    except PhotoError as error:
        _skip(error)
        return None


def _skip(error: PhotoError) -> None:
    log.warning("Skipped %s: %s.", error.path, error.reason)
