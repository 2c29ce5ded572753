"""Corpus BLEU (Papineni et al., 2002) with the closest reference length, as pycocoevalcap computes it."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from taleframe.metrics.base import Array, Evaluation, Item, Measured, Statistics, System, Text
from taleframe.metrics.ngrams import LONGEST, NGrams

# The COCO package's guards against dividing by zero. They show in the scores of single items.
_TINY = 1e-15
_SMALL = 1e-9


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    counted = (_rows(evaluation.ngrams, system) for system in evaluation.systems)
    return [{name: Statistics(rows, partial(_pool, int(name[-1]))) for name in names} for rows in counted]


def corpus_bleu(stories: Sequence[str], references: Sequence[Collection[str]]) -> float:
    """Return the BLEU-4 of stories in the scoring form, each against its references."""
    items = [
        Item("", Text((story,), story), tuple(Text((text,), text) for text in own))
        for story, own in zip(stories, references, strict=True)
    ]
    ngrams = NGrams([*stories, *(text for own in references for text in own)])
    return float(_pool(LONGEST, _rows(ngrams, System("", items, [])).sum(0)))


def _rows(ngrams: NGrams, system: System) -> Array:
    """Return BLEU's counts, in the shape (items, 10).

    A row has the story's length, the closest reference's, the matches for each n and the n-grams for each n.
    """
    stories = ngrams.find(item.story.tokens for item in system.items)
    references, item = ngrams.groups([[text.tokens for text in each.references] for each in system.items])
    length = ngrams.lengths[stories]
    lengths = ngrams.lengths[references]
    by_distance = np.lexsort((lengths, abs(lengths - length[item]), item))  # of two as close, the shorter
    closest = lengths[by_distance[np.searchsorted(item, np.arange(len(stories)))]]
    matches = []
    for counts in ngrams.orders:
        pair, ours, theirs = counts.shared(stories[item], references)
        keys, at = np.unique(item[pair] * counts.types + counts.gram[ours], return_inverse=True)
        clipped = np.zeros(len(keys), np.int64)
        np.maximum.at(clipped, at, np.minimum(counts.count[ours], counts.count[theirs]))
        matches.append(np.bincount(keys // counts.types, clipped, len(stories)))
    totals = [(length - n).clip(min=0) for n in range(LONGEST)]
    return np.column_stack([length, closest, *matches, *totals]).astype(float)


def _pool(n: int, sums: Array) -> Array:
    """Return BLEU-n from sums of rows."""
    precisions = (sums[..., 2 : 2 + n] + _TINY) / (sums[..., 2 + LONGEST : 2 + LONGEST + n] + _SMALL)
    ratio = (sums[..., 0] + _TINY) / (sums[..., 1] + _SMALL)
    score: Array = 100 * precisions.prod(-1) ** (1 / n) * np.exp(np.minimum(0, 1 - 1 / ratio))
    return score
