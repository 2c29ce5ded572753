"""rep-n and diversity (Su et al., 2022): n-grams repeated within a story, summed over stories."""

from collections.abc import Sequence

import numpy as np

from taleframe.metrics.base import Array, Evaluation, Measured, Statistics, System
from taleframe.metrics.ngrams import LONGEST, NGrams


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    return [_statistics(evaluation.ngrams, system) for system in evaluation.systems]


def _statistics(ngrams: NGrams, system: System) -> dict[str, Statistics]:
    stories = ngrams.find(item.story.tokens for item in system.items)
    found = {}
    columns = []
    for n, counts in enumerate(ngrams.orders, start=1):
        total = ngrams.lengths[stories] - n + 1
        columns.append(np.column_stack([np.diff(counts.starts)[stories], total.clip(min=0)]))
        rows = np.where(total[:, None] > 0, columns[-1], np.nan)  # (items, 2): distinct and total
        found[f"rep-{n}"] = Statistics(rows, _repeated, _too_short(n))
    rows = np.where(ngrams.lengths[stories, None] > 1, np.hstack(columns[1:]), np.nan)
    return found | {"diversity": Statistics(rows, _diversity, _too_short(LONGEST))}


def _too_short(n: int) -> str:
    return "the story is empty" if n == 1 else f"the story has under {n} tokens"


def _repeated(sums: Array) -> Array:
    return 100 * (1 - sums[..., 0] / sums[..., 1])


def _diversity(sums: Array) -> Array:
    return np.asarray(100 * (sums[..., ::2] / sums[..., 1::2]).prod(-1))
