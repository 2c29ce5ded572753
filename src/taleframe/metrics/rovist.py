"""RoViST-NR (Wang et al., 2022): how little a story's sentences, and the parts of each, repeat each other."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from more_itertools import chunked

from taleframe.metrics.base import Evaluation, Measured, Statistics, Text

_CHUNK = 4
# As its authors' splitter has it, each mark of "! !" ends a sentence.
_BETWEEN_SENTENCES = re.compile(r"(?:(?<= [.!?])|(?<= [.!?] '')) (?!'')")


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    undefined_if = "the story has under two sentences"
    return [
        {
            "rovist-nr": Statistics.mean(
                (_score(item.story) for item in system.items), undefined_if=undefined_if
            )
        }
        for system in evaluation.systems
    ]


def _score(story: Text) -> float:
    text = re.sub(r"[][]", r" \g<0> ", " ".join(story.passages))
    sentences = [sentence.split()[:-1] for sentence in _BETWEEN_SENTENCES.split(text) if sentence.strip()]
    if len(sentences) < 2:
        return np.nan
    split = (chunked(words, _CHUNK) for words in sentences)
    within = [sum(map(b.count, a)) / len({*a, *b}) for chunks in split for a, b in pairwise(chunks)]
    return 1 - (_between(sentences) + sum(within) / max(1, len(within))) / 2


def _between(sentences: list[list[str]]) -> float:
    """Return the mean overlap of two sentences: their pairs of equal tokens over their distinct tokens."""
    vocabulary: dict[str, int] = {}
    columns = [vocabulary.setdefault(word, len(vocabulary)) for words in sentences for word in words]
    counts = np.zeros((len(sentences), len(vocabulary)), np.float32)
    np.add.at(counts, ([at for at, words in enumerate(sentences) for _ in words], columns), 1)
    present = np.sign(counts)
    sizes = present.sum(1)
    total = 0.0
    for start in range(0, len(sentences), 256):  # in blocks, since there can be thousands of sentences
        block = slice(start, start + 256)
        distinct = sizes[block, None] + sizes - present[block] @ present.T
        overlap = (counts[block] @ counts.T).astype(float) / distinct.clip(min=1)
        total += np.triu(overlap, start + 1).sum()
    return total / (len(sentences) * (len(sentences) - 1) / 2)
