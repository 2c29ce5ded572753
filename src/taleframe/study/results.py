"""What `report_study` returns. A figure that the ratings cannot give is None."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taleframe.study.ratings import Rating


@dataclass(frozen=True, kw_only=True)
class Mean:
    """Of a system's item means, with its 95% interval."""

    value: float
    low: float | None
    high: float | None
    n: int


@dataclass(frozen=True, kw_only=True)
class Anova:
    f: float | None
    p: float | None
    df: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """One system's mean less another's, with Tukey's simultaneous 95% interval."""

    system: str
    less: str
    difference: float
    low: float
    high: float
    p: float


@dataclass(frozen=True, kw_only=True)
class Correlation:
    """Spearman's, over items."""

    rho: float | None
    p: float | None
    n: int


@dataclass(frozen=True, kw_only=True)
class ScaleReport:
    means: Mapping[str, Mean]  # by system
    anova: Anova
    tukey: tuple[Contrast, ...]
    alpha: float | None  # Krippendorff's, ordinal
    correlations: Mapping[str, Correlation]  # by metric


@dataclass(frozen=True, kw_only=True)
class StudyReport:
    systems: tuple[str, ...]
    raters: int
    ratings: int
    scales: Mapping[str, ScaleReport]
    flagged: Mapping[str, str]  # why, by rater
    notes: tuple[str, ...]
    _raw: "list[Rating]" = field(repr=False, compare=False)
