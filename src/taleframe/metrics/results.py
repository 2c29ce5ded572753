"""What `score` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taleframe.metrics.base import Item


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A system's score less the first system's, with its 95% interval and a two-sided paired test."""

    value: float
    low: float | None
    high: float | None
    p: float


@dataclass(frozen=True, kw_only=True)
class Score:
    """A value with its 95% interval, or no value and the reason."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0  # the items that the metric is defined for
    reason: str = ""
    note: str = ""  # items left out, and texts cut
    difference: Difference | None = None
    items: Mapping[str, float | None] = field(default_factory=dict, repr=False)  # each item's own score


@dataclass(frozen=True, kw_only=True)
class SystemScores:
    name: str
    n: int
    signature: str
    scores: Mapping[str, Score]
    _items: "list[Item]" = field(repr=False, compare=False)


@dataclass(frozen=True)
class Scores:
    """`scores["cider"]` is short for `scores.systems[0].scores["cider"]`."""

    systems: tuple[SystemScores, ...]

    def __getitem__(self, metric: str) -> Score:
        return self.systems[0].scores[metric]
