"""Tokens that a story for readers never holds."""

import re
from collections import defaultdict

from taleframe.decoding.stepping import Vocabulary
from taleframe.storytellers.base import Brief
from taleframe.storytellers.vlm.voice import foreign_to

# Markup, placeholders' brackets, line breaks, and marks that come in pairs and might be left open.
_MARKS = re.compile(r"""[][<>{}()*#_`|\\~^=@"“”\x00-\x1f]|  |^ $""")
# Talk about the pictures instead of the day, and VIST's unbracketed placeholders.
_WORDS = frozenset("image images photo photos picture pictures location organization".split())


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
        return self._always + [token for word in words for token in self._tokens_of.get(word, [])]
