"""Finding the photos in a folder, among everything else that phones and computers leave there."""

import os
from pathlib import Path, PurePath

from taleframe.errors import TaleframeError, first_line
from taleframe.progress import log

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .heic .heif .hif .png .webp .avif .tif .tiff .gif .bmp".split()
)
MAX_ENTRIES = 200_000  # a whole disk named by mistake is refused in seconds

_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}


def find(folder: Path) -> list[Path]:
    """The files with a photo's suffix, in this folder and those below it. Hidden ones are not photos."""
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
    """Whether `find` would pass over a file of this name. One with no suffix may be a photo."""
    return any(map(_is_hidden, name.parts)) or name.suffix.lower() not in ("", *SUFFIXES)


def _is_hidden(name: str) -> bool:
    return name[0] == "." or name.lower() in _SYSTEM_FOLDERS


def _warn(error: OSError) -> None:
    log.warning("Skipped %s: %s.", error.filename, first_line(error))
