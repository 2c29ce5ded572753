"""METEOR 1.5 (Denkowski and Lavie, 2014). The authors' jar aligns the words, and we pool its counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taleframe.errors import TaleframeError
from taleframe.metrics import java
from taleframe.metrics.base import Array, Evaluation, Item, Measured, Options, Statistics

# The jar's counts for one story: these, with 16 from _MATCHES on for the four stages of matching.
_LENGTHS = 0
_FUNCTION_WORDS = 2
_MATCHES = 4
_CHUNKS = 20
_MATCHED = 21
_COUNTS = 23


@dataclass(frozen=True)
class _Variant:
    """The parameters of one of METEOR's tasks, and the jar's flags that select it."""

    flags: tuple[str, ...]
    alpha: float
    beta: float
    gamma: float
    delta: float
    weights: tuple[float, ...]  # exact, stem, synonym, paraphrase

    def pool(self, sums: Array) -> Array:
        """Return METEOR from sums of the jar's counts."""

        def weighed(content: Array, function: Array) -> Array:
            return self.delta * content + (1 - self.delta) * function

        # The last axis of each is (story, reference).
        lengths = sums[..., _LENGTHS:_FUNCTION_WORDS]
        function = sums[..., _FUNCTION_WORDS:_MATCHES]
        stages = sums[..., _MATCHES:_CHUNKS].reshape(*sums.shape[:-1], 4, 2, 2)
        matches = np.asarray(self.weights) @ weighed(stages[..., 0, :], stages[..., 1, :])
        precision, recall = np.moveaxis(matches / weighed(lengths - function, function), -1, 0)
        mean = precision * recall / (self.alpha * precision + (1 - self.alpha) * recall)
        fragmentation = sums[..., _CHUNKS] / sums[..., _MATCHED:].mean(-1)
        return np.asarray(100 * np.nan_to_num(mean * (1 - self.gamma * fragmentation**self.beta)))


_HTER = _Variant(("-t", "hter"), 0.40, 1.5, 0.35, 0.55, (1, 0.2, 0.6, 0.8))
_RANK = _Variant(("-norm",), 0.85, 0.2, 0.6, 0.75, (1, 0.6, 0.8, 0.6))


def check(options: Options, names: Sequence[str]) -> None:
    """Raise an error if Java or the METEOR jar is absent."""
    java.packaged("meteor", "meteor-1.5.jar")
    java.java()


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    variant = _RANK if "meteor-rank" in names else _HTER
    asked = [[_line(item) for item in system.items] for system in evaluation.systems]
    distinct = list(dict.fromkeys(line for lines in asked for line in lines))
    counts = dict(zip(distinct, _align(distinct, variant, evaluation.options), strict=True))
    measured = []
    for lines in asked:
        rows = np.array([counts[line] for line in lines])
        measured.append({name: _statistics(name, rows, variant, evaluation.options) for name in names})
    return measured


def _statistics(name: str, rows: Array, variant: _Variant, options: Options) -> Statistics:
    """Return one metric's statistics. Plain `meteor` is pooled or averaged as its protocol's papers do."""
    label = f"{name}:{'rank' if variant is _RANK else 'hter'}"
    if name == "meteor-averaged" or (name == "meteor" and options.protocol == "sequence"):
        return Statistics.mean(variant.pool(rows).tolist(), 1, signature=f"{label}-averaged")
    return Statistics(rows, variant.pool, signature=f"{label}-pooled")


def _line(item: Item) -> str:
    """Return the jar's input line for an item. A text's own bars are spaced, since `|||` separates texts."""
    texts = (re.sub(r"\|(?=\|)", "| ", text.tokens) for text in (*item.references, item.story))
    return " ||| ".join(["SCORE", *texts])


def _align(lines: Sequence[str], variant: _Variant, options: Options) -> Array:
    """Run the jar, and return its counts for each line."""
    jar = java.packaged("meteor", "meteor-1.5.jar")
    # The jar's own way of finding its paraphrases breaks on a space in the path.
    paraphrases = ["-a", "data/paraphrase-en.gz"]
    arguments = ["-Xmx2G", "-jar", jar.name, "-", "-", "-stdio", "-l", "en", *variant.flags, *paraphrases]
    answers = java.run(arguments, jar.parent, lines, options.timeout)
    try:
        rows = np.array([answer.split() for answer in answers], float).reshape(len(lines), _COUNTS)
    except ValueError:
        raise TaleframeError(f"METEOR answered {answers[0]!r:.100}. Install pycocoevalcap again.") from None
    whole = (rows[:, _MATCHED:] == rows[:, :_FUNCTION_WORDS]).all(1) & (rows[:, _CHUNKS] == 1)
    rows[whole, _CHUNKS] = 0  # a story that matches in one piece has no penalty
    return rows
