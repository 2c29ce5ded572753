"""ROUGE-L (Lin, 2004). As in the COCO package, precision and recall each take their own best reference."""

from collections.abc import Sequence

from rapidfuzz.distance import LCSseq

from taleframe.metrics.base import Evaluation, Item, Measured, Statistics
from taleframe.metrics.ngrams import NGrams

_BETA = 1.2


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    return [
        {"rouge-l": Statistics.mean(_score(evaluation.ngrams, item) for item in system.items)}
        for system in evaluation.systems
    ]


def _score(ngrams: NGrams, item: Item) -> float:
    found = ngrams.find(text.tokens for text in (item.story, *item.references))
    story, *references = (ngrams.words[at] for at in found.tolist())
    common = [LCSseq.similarity(story, reference) for reference in references]
    if not max(common):
        return 0.0
    precision = max(common) / len(story)
    recall = max(size / len(reference) for size, reference in zip(common, references, strict=True) if size)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)
