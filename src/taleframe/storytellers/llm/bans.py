"""Keeping the writer from words that its inputs do not support: names, relatives and numbers."""

import math
import re
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

from taleframe.decoding.filters import CLOSING, allow_only
from taleframe.decoding.stepping import Hypothesis, Tokens, Vocabulary
from taleframe.storytellers.style.bans import MARKS
from taleframe.storytellers.style.words import FOREIGN_PRONOUNS

# A word of a group that is given allows the whole group.
_RELATIVES = [
    set(group.split())
    for group in (
        "mother mom mum mama mommy parents",
        "father dad papa daddy parents",
        "grandmother grandma granny nana grandparents",
        "grandfather grandpa grandparents",
        "grandson granddaughter grandchild grandchildren grandkids",
        "son sons",
        "daughter daughters",
        "brother brothers sibling siblings",
        "sister sisters sibling siblings",
        "husband",
        "wife",
        "boyfriend",
        "girlfriend",
        "aunt aunts auntie",
        "uncle uncles",
        "cousin cousins",
        "niece",
        "nephew",
    )
]
_OF_PICTURES = {"image", "images"}
_PICTURES = {"photo", "picture", "photograph"}  # one may pose for "a picture", but not talk of "the picture"
_POINTING = {"the", "this", "first", "second", "third", "next", "last", "final"}
_NAME_RANK = 3  # a name's token comes at least so many times earlier in the vocabulary than its lower case


class Unsupported:
    """A filter for one album. `given` is all that the model reads of it, and `spell` tokenises a word."""

    def __init__(
        self, voice: str, given: str, vocabulary: Vocabulary, spell: Callable[[str], Tokens]
    ) -> None:
        self._pieces = vocabulary.pieces
        words = set(re.findall(r"[^\W\d_]+", given))
        lower = {word.lower() for word in words}
        self._never, self._inside = _unsupported(voice, lower, any(map(str.isdigit, given)), vocabulary)
        # A given word may begin with such a token, as "Meera" does with "Me". It must then be spelt out.
        self._whole = {spell(form) for word in words for form in (word, word.capitalize())}
        self._whole |= {spell("I")} if voice == "i" else set()
        self._next = defaultdict[Tokens, set[int]](set)
        for tokens in self._whole:
            for at, token in enumerate(tokens):
                self._next[tokens[:at]].add(token)
        pictures = {f" {word}" for word in _PICTURES - lower}
        self._banned_always, self._banned_inside, self._pictures = (
            torch.tensor(sorted(tokens - self._next[()]), dtype=torch.long)
            for tokens in (
                self._never,
                self._inside,
                {t for t, p in enumerate(self._pieces) if p in pictures},
            )
        )

    def __call__(self, hypothesis: Hypothesis, log_probs: Tensor) -> None:
        tokens = hypothesis.tokens
        start = max((at for at, token in enumerate(tokens) if self._pieces[token][:1] == " "), default=0)
        word = tokens[start:]
        if word and word in self._next and word not in self._whole and self._needs_support(tokens, start):
            allow_only(sorted(self._next[word]), log_probs)
            return
        log_probs[self._banned_always] = -math.inf
        if not self._opens_sentence(tokens, len(tokens)):
            log_probs[self._banned_inside] = -math.inf
        if tokens and self._pieces[tokens[-1]].strip().lower() in _POINTING:
            log_probs[self._pictures] = -math.inf

    def _needs_support(self, tokens: Tokens, at: int) -> bool:
        return tokens[at] in self._never or (
            tokens[at] in self._inside and not self._opens_sentence(tokens, at)
        )

    def _opens_sentence(self, tokens: Tokens, at: int) -> bool:
        return at == 0 or self._pieces[tokens[at - 1]].endswith(CLOSING)


def _unsupported(
    voice: str, given: set[str], has_digits: bool, vocabulary: Vocabulary
) -> tuple[set[int], set[int]]:
    """Return the tokens that need support anywhere, and those that need it inside a sentence."""
    relatives = set[str]().union(*_RELATIVES).difference(*(group for group in _RELATIVES if group & given))
    refused = relatives | _OF_PICTURES | (set() if voice == "i" else FOREIGN_PRONOUNS[voice or "we"])
    ranks = {piece: token for token, piece in enumerate(vocabulary.pieces)}
    never = set[int]()
    inside = set[int]()
    for token, piece in enumerate(vocabulary.pieces):
        if piece == " " or piece.strip().isdigit():  # a number's space is a token of its own
            never |= set() if has_digits else {token}
        elif not piece or MARKS.search(piece) or (piece[0] == " " and piece[1:].lower() in refused):
            never.add(token)
        elif piece[0] == " " and piece[1].isupper():
            is_name = ranks.get(piece.lower(), math.inf) > _NAME_RANK * token
            (never if is_name else inside).add(token)
    return never - {vocabulary.end}, inside
