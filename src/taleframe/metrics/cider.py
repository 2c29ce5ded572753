"""CIDEr (Vedantam et al., 2015) in the CIDEr-D form, which is what the COCO package calls CIDEr."""

from collections.abc import Sequence

import numpy as np

from taleframe.metrics.base import Evaluation, Measured, Statistics, System
from taleframe.metrics.ngrams import LONGEST, NGrams

_SIGMA = 6
_NO_WEIGHT = "its idf needs two items or more, with references that differ"


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    return [{"cider": _statistics(evaluation.ngrams, system)} for system in evaluation.systems]


def _statistics(ngrams: NGrams, system: System) -> Statistics:
    references, item = ngrams.groups([[text.tokens for text in each.references] for each in system.items])
    stories = ngrams.find(each.story.tokens for each in system.items)[item]  # one for each reference
    texts, document = ngrams.groups([[text.tokens for text in each] for each in system.documents])
    similarity = np.zeros(len(references))
    weighted = False
    for counts in ngrams.orders:
        entry, owner = counts.entries(texts)
        held = np.sort(document[owner] * counts.types + counts.gram[entry])
        frequency = np.bincount(held[np.diff(held, prepend=-1) > 0] % counts.types, minlength=counts.types)
        weight = counts.count * np.log(max(1, len(system.documents)) / frequency.clip(min=1))[counts.gram]
        norm = np.sqrt(np.bincount(counts.text, weight**2, len(ngrams.lengths)))
        pair, ours, theirs = counts.shared(stories, references)
        dot = np.bincount(pair, np.minimum(weight[ours], weight[theirs]) * weight[theirs], len(references))
        similarity += dot / np.where(dot > 0, norm[stories] * norm[references], 1)
        weighted |= bool(norm[references].any())
    lengths = (ngrams.lengths - 1).clip(min=0)  # the COCO package measures length in bigrams
    similarity *= np.exp(-((lengths[stories] - lengths[references]) ** 2) / (2 * _SIGMA**2))
    values = 10 / LONGEST * np.bincount(item, similarity) / np.bincount(item)
    return Statistics.mean((values if weighted else values * np.nan).tolist(), undefined_if=_NO_WEIGHT)
