"""Choosing a varied few from many photos, by thumbnails of a sample. No model runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from taleframe.story import Photo

THUMBNAIL_SIDE = 96
_SAMPLED = 60
_SAMPLED_FOR_EACH_CHOSEN = 4
_NEAR_DUPLICATE = 0.22  # a burst's frames are closer than this, and different scenes seldom are


@dataclass(frozen=True)
class Thumbnail:
    """What photos are compared by."""

    layout: NDArray[np.float32]  # (6, 6, 3) colours, coarse enough to survive a shaking hand
    shape: NDArray[np.float32]  # (12, 12) light and dark, of unit length, so blind to exposure
    detail: float  # near 0 for a blurred shot or the inside of a pocket

    @classmethod
    def of(cls, thumbnail: Image.Image) -> "Thumbnail":
        grey = thumbnail.convert("L")
        layout = np.asarray(thumbnail.resize((6, 6), Image.Resampling.BILINEAR), np.float32) / np.float32(255)
        shape = np.asarray(grey.resize((12, 12), Image.Resampling.BILINEAR), np.float32)
        shape = shape - shape.mean()
        edges = np.asarray(grey, np.float32) - np.asarray(grey.filter(ImageFilter.GaussianBlur(1)))
        # The constant keeps a blank picture's noise from counting as a shape.
        return cls(layout, shape / (np.linalg.norm(shape) + np.float32(24)), float(edges.std()))

    def distance(self, other: "Thumbnail") -> float:
        """Return 0 for the same picture, and about 1 for unrelated ones."""
        colour = np.abs(self.layout - other.layout).mean()
        shape = np.linalg.norm(self.shape - other.shape)
        return float(2 * colour + 0.45 * shape)


def choose(
    photos: Sequence[Photo], count: int, thumbnail: Callable[[Photo], Image.Image | None]
) -> list[Photo]:
    """Return up to `count` of the ordered photos: fewer if the rest are near-duplicates of those."""
    thumbnails = _sample(photos, max(_SAMPLED, _SAMPLED_FOR_EACH_CHOSEN * count), thumbnail)
    if not thumbnails:
        return []
    place = {at: rank / len(thumbnails) for rank, at in enumerate(sorted(thumbnails))}
    typical = float(np.median([each.detail for each in thumbnails.values()])) + 1e-6
    sharpness = {at: 0.2 + 0.8 * min(1.0, each.detail / typical) for at, each in thumbnails.items()}
    # A story needs its beginning, so the first choice is the earliest clear photo.
    chosen = [max(thumbnails, key=lambda at: sharpness[at] - 2 * place[at])]
    # How far each is from the nearest chosen photo: as a picture, and in the album.
    unlike = dict.fromkeys(thumbnails, 1.0)
    apart = dict.fromkeys(thumbnails, 1.0)
    while len(chosen) < count:
        for at in list(unlike):
            unlike[at] = min(unlike[at], thumbnails[at].distance(thumbnails[chosen[-1]]))
            apart[at] = min(apart[at], abs(place[at] - place[chosen[-1]]))
            if unlike[at] < _NEAR_DUPLICATE:
                del unlike[at]
        if not unlike:
            break
        chosen.append(max(unlike, key=lambda at: sharpness[at] ** 2 * unlike[at] * apart[at] ** 0.5))
    return [photos[at] for at in sorted(chosen)]


def _sample(
    photos: Sequence[Photo], budget: int, thumbnail: Callable[[Photo], Image.Image | None]
) -> dict[int, Thumbnail]:
    """Make thumbnails at both ends and after long pauses, then keep halving the most promising gap.

    A gap between two near-duplicates is probably one burst, so a long burst does not use up the budget.
    """
    thumbnails = dict[int, Thumbnail]()
    tried = set[int]()

    def sample_at(at: int) -> None:
        tried.add(at)
        if picture := thumbnail(photos[at]):
            thumbnails[at] = Thumbnail.of(picture)

    def priority(gap: tuple[int, int]) -> float:
        ends = [thumbnails[at] for at in gap if at in thumbnails]
        one_burst = len(ends) == 2 and ends[0].distance(ends[1]) < _NEAR_DUPLICATE
        return math.pow(gap[1] - gap[0], 0.25 if one_burst else 1)

    for at in sorted({0, len(photos) - 1, *_after_pauses(photos)[: budget // 4]}):
        sample_at(at)
    gaps = {gap: priority(gap) for gap in pairwise(sorted(tried)) if gap[1] - gap[0] > 1}
    while gaps and len(thumbnails) < budget:
        low, high = max(gaps, key=gaps.__getitem__)
        del gaps[low, high]
        sample_at(middle := (low + high) // 2)
        gaps |= {gap: priority(gap) for gap in ((low, middle), (middle, high)) if gap[1] - gap[0] > 1}
    return thumbnails


def _after_pauses(photos: Sequence[Photo]) -> list[int]:
    """Return the indices of the photos that follow a long pause, the longest first."""
    pauses = {
        at: abs(after.taken.replace(tzinfo=None) - before.taken.replace(tzinfo=None)).total_seconds()
        for at, (before, after) in enumerate(pairwise(photos), start=1)
        if before.taken and after.taken
    }
    usual = float(np.median(list(pauses.values()))) if pauses else 0.0
    return sorted((at for at in pauses if pauses[at] > 2 * usual), key=lambda at: -pauses[at])
