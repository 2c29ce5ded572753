"""Slurs and sexual content, which a model for readers is not trained on."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files


def is_offensive(passages: Sequence[str]) -> bool:
    """`passages` are in the scoring form."""
    words = " ".join(passages).split()
    return any(tuple(words[at : at + n]) in _phrases() for at in range(len(words)) for n in (1, 2, 3))


@cache
def _phrases() -> set[tuple[str, ...]]:
    # The package's own matcher tries every spelling of every word, which is too slow for a corpus.
    listed = files("better_profanity").joinpath("profanity_wordlist.txt").read_text(encoding="utf-8")
    return {tuple(line.lower().split()) for line in listed.splitlines() if line.strip()}
