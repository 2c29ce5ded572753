"""Reading when photos were taken, and putting them in that order or in the order of their names."""

import re
from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from natsort import natsorted, ns
from PIL import ExifTags, Image

from taleframe.album.decode import decode, ends_early, opened, read_exif
from taleframe.story import Photo

_TAGS = ExifTags.Base
_CLOCKS = (
    (_TAGS.DateTimeOriginal, _TAGS.SubsecTimeOriginal, _TAGS.OffsetTimeOriginal),
    (_TAGS.DateTimeDigitized, _TAGS.SubsecTimeDigitized, _TAGS.OffsetTimeDigitized),
)


def read_photo(photo: Photo | Path) -> Photo:
    """Read a photo's capture time from its header. Raises `PhotoError` if the file is damaged."""
    with opened(photo) as source:
        taken = capture_time(source)
        suspect = ends_early(source)
    if suspect:
        decode(photo, 64)
    return Photo(photo, taken) if isinstance(photo, Path) else replace(photo, taken=taken)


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
