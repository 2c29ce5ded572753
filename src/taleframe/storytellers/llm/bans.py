"""Keeping the writer from words that its inputs do not support: names, relatives and numbers."""

import math
import re
from collections.abc import Callable

import torch
from torch import Tensor

from taleframe.decoding.stepping import Hypothesis, Tokens, Vocabulary
from taleframe.storytellers.base import Prompt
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
_CLOSING = (".", "!", "?")


class Unsupported:
    """A filter for one album. `given` is all that the model reads of it, and `spell` tokenises a word."""

    def __init__(
        self, prompt: Prompt, given: str, vocabulary: Vocabulary, spell: Callable[[str], Tokens]
    ) -> None:
        self._pieces = pieces = vocabulary.pieces
        words = set(re.findall(r"[^\W\d_]+", given))
        lower = {word.lower() for word in words}
        relatives = set[str]().union(*_RELATIVES).difference(*(g for g in _RELATIVES if g & lower))
        pronouns = FOREIGN_PRONOUNS["they" if prompt.voice == "they" else "we"] - lower
        refused = relatives | (_OF_PICTURES - lower) | (set() if prompt.voice == "i" else pronouns)
        openings = {spell(form)[0] for word in [*words, "I"] for form in (word, word.capitalize())}
        known = set(pieces)
        has_digits = any(map(str.isdigit, given))
        always = list[int]()
        names = list[int]()  # refused inside a sentence
        pictures = list[int]()
        for token, piece in enumerate(pieces):
            word = piece[1:].lower() if piece[:1] == " " else ""
            is_capital = bool(word) and piece[1].isupper() and token not in openings
            if token == vocabulary.end:
                continue
            if word in refused or (piece.strip().isdigit() and not has_digits):
                always.append(token)
            elif not piece or (MARKS.search(piece) and not (piece == " " and has_digits)):
                always.append(token)  # but a number's space is a token of its own
            elif is_capital:  # an ordinary word, which may open a sentence, has a token in lower case too
                (names if piece.lower() in known else always).append(token)
            if word in _PICTURES:
                pictures.append(token)
        self._always, self._names, self._pictures = (
            torch.tensor(tokens, dtype=torch.long) for tokens in (always, names, pictures)
        )

    def __call__(self, hypothesis: Hypothesis, log_probs: Tensor) -> None:
        log_probs[self._always] = -math.inf
        last = self._pieces[hypothesis.tokens[-1]] if hypothesis.tokens else "."
        if not last.endswith(_CLOSING):
            log_probs[self._names] = -math.inf
        if last.strip().lower() in _POINTING:
            log_probs[self._pictures] = -math.inf
