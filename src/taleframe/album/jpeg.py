"""Telling a JPEG that lacks only its last bytes from one that lacks part of its picture.

Pillow refuses both, or accepts both when a process-wide switch is set. We end the stream ourselves and
look at what is missing.
"""

import re

import numpy as np
from PIL import Image

END_MARKER = b"\xff\xd9"
_SCAN_MARKER = b"\xff\xda"
_LONGEST_SCAN_HEADER = 16
_TALLEST_BLOCK = 16
_MOST_ROWS_LOST = 0.02


def has_every_scan(data: bytes, first_scan: int, channels: int) -> bool:
    """Return whether a progressive stream has begun the last pass over each coefficient of each channel."""
    stream = data[data.rfind(_SCAN_MARKER, 0, first_scan) :]
    finished = set[tuple[int, int]]()
    for marker in re.finditer(_SCAN_MARKER, stream):
        header = stream[marker.end() + 2 : marker.start() + _LONGEST_SCAN_HEADER]
        if not header or len(header) < 2 * header[0] + 4:
            continue
        end = 1 + 2 * header[0]  # a count, then (channel, tables) pairs, then the band and the bit position
        first, last, bits = header[end : end + 3]
        if bits & 0x0F == 0:
            finished |= {(channel, k) for channel in header[1:end:2] for k in range(first, last + 1)}
    return len(finished) >= 64 * channels


def has_nearly_every_row(picture: Image.Image, full_height: int) -> bool:
    """Return whether few rows are lost. The decoder paints those mid-grey, from the bottom up."""
    rows = np.asarray(picture).reshape(picture.height, -1)
    grey = (rows.min(axis=1) >= 126) & (rows.max(axis=1) <= 129)
    lost = np.logical_and.accumulate(grey[::-1]).mean()
    return bool(lost <= max(_MOST_ROWS_LOST, _TALLEST_BLOCK / full_height))
