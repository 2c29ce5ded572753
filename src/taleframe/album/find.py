"""Finding the photos in a folder, among everything else that phones and computers leave there."""

import os
from pathlib import Path

from taleframe.errors import TaleframeError, first_line
from taleframe.progress import log

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .heic .heif .hif .png .webp .avif .tif .tiff .gif .bmp".split()
)
MAX_ENTRIES = 200_000  # a whole disk named by mistake is refused in seconds

_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}


def find(folder: Path) -> list[Path]:
    """The files with a photo's suffix, in this folder and those below it. Hidden ones are not photos."""
    photos, entries = list[Path](), 0
    for root, folders, names in os.walk(folder, onerror=_warn):
        entries += len(folders) + len(names)
        if entries > MAX_ENTRIES:
            raise TaleframeError(f"{folder} holds over {MAX_ENTRIES:,} files. Name the folder of one album.")
        folders[:] = [name for name in folders if name[0] != "." and name.lower() not in _SYSTEM_FOLDERS]
        photos += [
            Path(root, name) for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES
        ]
    return photos


def _warn(error: OSError) -> None:
    log.warning("Skipped %s: %s.", error.filename, first_line(error))
