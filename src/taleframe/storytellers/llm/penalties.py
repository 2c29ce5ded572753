"""Penalties on log-probabilities, which keep a small model from its habits and to the photo at hand."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from taleframe.decoding.filters import Filter
from taleframe.decoding.stepping import Hypothesis, Vocabulary
from taleframe.topics.words import is_content, stem

_NEARBY = 5  # passages or photos
_REPEATED_PAIR = 1.5  # else most passages end in "and we were glad"
_OF_ANOTHER_PHOTO = 1.0
_UNSEEN_IN_TITLE = 1.5  # a wrong title misleads the whole story


class Penalties:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._tokens = defaultdict[str, list[int]](list)  # of each content word's stem
        for token, piece in enumerate(vocabulary.pieces):
            if piece[:1] == " " and piece[1:].isalpha() and is_content(word := piece[1:].lower()):
                self._tokens[stem(word)].append(token)

    def for_passages(self, descriptions: Sequence[Sequence[str]]) -> Filter:
        """Return a filter against a pair of tokens that the story has had, and things of other photos."""

        def penalise(hypothesis: Hypothesis, log_probs: Tensor) -> None:
            told = hypothesis.row.told
            last = hypothesis.tokens[-1] if hypothesis.tokens else -1
            for passage in (*told[-_NEARBY:], hypothesis.tokens):
                repeats = [after for before, after in pairwise((-1, *passage)) if before == last]
                log_probs[repeats] -= _REPEATED_PAIR
            seen = descriptions[hypothesis.row.album]
            at = len(told)
            others = _stems(seen[max(0, at - _NEARBY) : at + _NEARBY]) - _stems([seen[at]])
            log_probs[self._spelling(others)] -= _OF_ANOTHER_PHOTO

        return penalise

    def for_titles(self, given: Sequence[str]) -> Filter:
        """Return a filter against content words that are not in what was given of each album."""
        unseen = [self._spelling(self._tokens.keys() - _stems([text])) for text in given]

        def penalise(hypothesis: Hypothesis, log_probs: Tensor) -> None:
            log_probs[unseen[hypothesis.row.album]] -= _UNSEEN_IN_TITLE

        return penalise

    def _spelling(self, stems: Iterable[str]) -> Tensor:
        return torch.tensor(
            [token for each in stems for token in self._tokens.get(each, ())], dtype=torch.long
        )


def _stems(texts: Sequence[str]) -> set[str]:
    return set(map(stem, re.findall(r"[a-z]+", " ".join(texts).lower())))
