"""What `taleframe topics` finds."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Topics:
    """What one album or story is about."""

    id: str
    photos: tuple[Path, ...]
    visual: tuple[str, ...]  # the closest first; none without photos
    language: str  # empty without a story
    story: str
