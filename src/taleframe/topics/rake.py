"""Find the language topic of a story, by RAKE (Rose et al., 2010)."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

import stopwords

from taleframe.text import scoring_form

LONGEST = 2  # words. A phrase's score grows with its length, so with no limit the longest nearly always wins.

_WORD = re.compile(r"\w[\w'/-]*")
_BARE_PLACEHOLDERS = ("location", "organization")


def language_topic(passages: Iterable[str], longest: int = LONGEST) -> str:
    """Return the best phrase of passages in the scoring form, or "". The earliest wins a tie."""
    found = [phrase for passage in passages for phrase in phrases(passage) if len(phrase) <= longest]
    frequency = Counter[str]()
    degree = Counter[str]()
    for phrase in found:
        for word in phrase:
            frequency[word] += 1
            degree[word] += len(phrase)
    # Rounded, so that sums which are equal on paper tie.
    best = max(found, key=lambda words: round(sum(degree[w] / frequency[w] for w in words), 9), default=[])
    return " ".join(best)


def phrases(passage: str) -> Iterator[list[str]]:
    """Yield the runs of words between punctuation, placeholders and stop words."""
    run: list[str] = []
    for token in (*passage.split(), "."):
        if _WORD.fullmatch(token) and token not in _stop_words():
            run.append(token)
        elif run:
            yield run
            run = []


@cache
def _stop_words() -> frozenset[str]:
    """Return Snowball's English list, with its contractions split as the scoring form splits them."""
    return frozenset([*scoring_form(" ".join(stopwords.get_stopwords("en"))).split(), *_BARE_PLACEHOLDERS])
