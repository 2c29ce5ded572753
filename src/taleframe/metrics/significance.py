"""Intervals and paired tests, from the statistics of items."""

from collections.abc import Iterator

import numpy as np

from taleframe.metrics.base import Array, Statistics

_AT_ONCE = 100  # resamples; it bounds the memory


class Resampler:
    """Draws items for one set. Every system and metric gets the same draws, which makes them paired."""

    def __init__(self, items: int, resamples: int, seed: int) -> None:
        chance = np.random.default_rng(abs(seed))
        self._drawn = np.empty((resamples, items), np.uint8)  # how often each item is in each resample
        self._swapped = np.empty((resamples, items), np.uint8)
        for drawn, swapped in zip(self._drawn, self._swapped, strict=True):
            drawn[:] = np.bincount(chance.integers(max(1, items), size=items), minlength=items)
            swapped[:] = chance.integers(2, size=items)

    def bootstrap(self, statistics: Statistics) -> Array:
        """The score of each resample, and NaN where it holds no item that the metric is defined for."""
        if defined(statistics).sum() < 2:  # one item says nothing of the spread
            return np.full(len(self._drawn), np.nan)
        rows = np.column_stack([summable(statistics), defined(statistics)])
        sums = np.concatenate([drawn @ rows for drawn in _blocks(self._drawn)])
        return np.where(sums[:, -1] > 0, statistics.pool(sums[:, :-1]), np.nan)

    def p_value(self, ours: Statistics, theirs: Statistics) -> float:
        """Two-sided approximate randomisation: swap the two systems' stories of each item at random."""
        a = summable(ours)
        b = summable(theirs)
        moved = np.concatenate([swapped @ (b - a) for swapped in _blocks(self._swapped)])
        by_chance = abs(ours.pool(a.sum(0) + moved) - ours.pool(b.sum(0) - moved))
        observed = abs(ours.pool(a.sum(0)) - ours.pool(b.sum(0)))
        by_chance = by_chance[np.isfinite(by_chance)]
        return float((1 + (by_chance >= observed - 1e-9).sum()) / (1 + len(by_chance)))


def defined(statistics: Statistics) -> np.typing.NDArray[np.bool_]:
    return np.asarray(np.isfinite(statistics.rows).all(1))


def summable(statistics: Statistics) -> Array:
    return np.where(defined(statistics)[:, None], statistics.rows, 0)


def interval(resampled: Array) -> tuple[float, float] | tuple[None, None]:
    """The middle 95%."""
    if not (finite := resampled[np.isfinite(resampled)]).size:
        return None, None
    low, high = np.percentile(finite, [2.5, 97.5]).tolist()
    return low, high


def _blocks(matrix: np.typing.NDArray[np.uint8]) -> Iterator[Array]:
    return (matrix[at : at + _AT_ONCE].astype(float) for at in range(0, len(matrix), _AT_ONCE))
