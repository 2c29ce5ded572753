"""Sentence BLEU-4 against the human story, smoothed as in NLTK's method 3 (Chen and Cherry, 2014)."""

import math
from collections import Counter
from collections.abc import Sequence

from taleframe.rewards.base import Reward, Sample, Setup

ORDERS = range(1, 5)


def prepare(setup: Setup) -> Reward:
    def rate(sample: Sample) -> list[float]:
        if setup.settings.bleu_by_passage:
            return [
                smoothed_bleu(ours, [theirs])
                for ours, theirs in zip(sample.passages, sample.human, strict=True)
            ]
        return [smoothed_bleu(" ".join(sample.passages), [" ".join(sample.human)])] * len(sample.passages)

    return lambda samples: list(map(rate, samples))


def smoothed_bleu(text: str, references: Sequence[str]) -> float:
    """Return smoothed sentence BLEU-4, or 0 if the text has no word in common with the references.

    The k-th order that has no match counts as 1 / 2^k of a match.
    """
    words = text.split()
    human = [reference.split() for reference in references]
    precisions = []
    misses = 0
    for n in ORDERS:
        ours = ngrams(words, n)
        theirs = Counter[tuple[str, ...]]()
        for reference in human:
            theirs |= ngrams(reference, n)
        matches = (ours & theirs).total()
        if n == 1 and not matches:
            return 0.0
        misses += not matches
        precisions.append((matches or 0.5**misses) / max(1, ours.total()))
    closest = min(map(len, human), key=lambda length: (abs(length - len(words)), length))
    return brevity(len(words), closest) * math.pow(math.prod(precisions), 1 / len(ORDERS))


def ngrams(words: Sequence[str], n: int) -> Counter[tuple[str, ...]]:
    """Count the n-grams of a list of words."""
    return Counter(zip(*(words[at:] for at in range(n)), strict=False))


def brevity(length: int, reference: int) -> float:
    """Return BLEU's brevity penalty for a text and a reference of these lengths."""
    return math.exp(min(0, 1 - reference / length))
