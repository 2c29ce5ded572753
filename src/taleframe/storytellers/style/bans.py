"""Tokens that a story for readers never holds."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from torch import Tensor

from taleframe.decoding.filters import Filter
from taleframe.decoding.stepping import Draft, Vocabulary
from taleframe.storytellers.base import Brief
from taleframe.storytellers.style.voice import foreign_to

# Markup, placeholders' brackets, line breaks, and marks that come in pairs and might be left open.
_MARKS = re.compile(r"""[][<>{}()*#_`|\\~^=@"“”\x00-\x1f]|  |^ $""")
# Talk about the pictures instead of the day, and VIST's unbracketed placeholders.
_WORDS = frozenset("image images photo photos picture pictures location organization".split())
_ENDINGS = ("ended", "finally", "lastly")


class Bans:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._always, self._tokens_of = list[int](), defaultdict[str, list[int]](list)
        for token, piece in enumerate(vocabulary.pieces):
            if token != vocabulary.end and (not piece or _MARKS.search(piece)):
                self._always.append(token)
            elif piece.startswith(" ") and not (piece.isupper() and len(piece) > 2):  # "US" is not "us"
                self._tokens_of[piece[1:].lower()].append(token)

    def tokens(self, brief: Brief) -> list[int]:
        words = _WORDS - set(re.findall(r"\w+", brief.title.lower())) | foreign_to(brief.voice)
        return self._always + self._spelling(words)

    def early_endings(self, briefs: Sequence[Brief]) -> Filter:
        """Keeps the words that close a story for its last passage."""
        tokens = self._spelling(_ENDINGS)

        def ban(draft: Draft, log_probs: Tensor) -> None:
            if len(draft.row.told) < len(briefs[draft.row.album].views) - 1:
                log_probs[tokens] = -math.inf

        return ban

    def _spelling(self, words: Iterable[str]) -> list[int]:
        return [token for word in words for token in self._tokens_of.get(word, [])]
