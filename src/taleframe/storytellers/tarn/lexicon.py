"""The network's vocabulary: whole words of the scoring form."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self

from taleframe.decoding.stepping import Tokens, Vocabulary
from taleframe.errors import TaleframeError
from taleframe.storytellers.style.words import CALENDAR, FEASTS
from taleframe.text import as_scored, reading_form

END = 0
UNKNOWN = 1
FIRST_WORD = 2
PASSAGE_WORDS = 29

_FEWEST_WORDS = 10
_TIDY = re.compile(r"[\w'-]*\w|[.,!?]")  # not brackets, quotes or "mr.", which would pass for a full stop


class Lexicon:
    def __init__(self, words: Sequence[str]) -> None:
        """`words` are spelt as they are to be read, so a name has its capital."""
        self.words = tuple(words)
        self._spellings = ("", "<unk>", *words)
        self._tokens = {word.lower(): token for token, word in enumerate(words, start=FIRST_WORD)}
        self.vocabulary = Vocabulary(["", "", *(f" {word}" for word in words)], END)
        self.untidy = [token for word, token in self._tokens.items() if not _TIDY.fullmatch(word)]
        self.encode = lru_cache(maxsize=2**19)(self._encode)

    @classmethod
    def learn(cls, passages: Iterable[str], written: Iterable[str], min_count: int) -> Self:
        """Count the words of passages in the scoring form. As `written`, they show which are names."""
        counts = Counter(word for passage in passages for word in passage.split() if word != "<unk>")
        words = [word for word, count in counts.most_common() if count >= min_count]
        if len(words) < _FEWEST_WORDS:
            raise TaleframeError(
                f"Only {len(words)} words occur {min_count} times in these stories, and this model knows no "
                "others. Train on more, or lower model.min_count."
            )
        forms = defaultdict[str, Counter[str]](Counter)
        for passage in written:
            for form in re.findall(r"(?<=[\w,] )\w+", passage):  # a sentence's first word shows nothing
                forms[form.lower()][form] += 1
        names = {word: own.most_common(1)[0][0] for word, own in forms.items() if word != "i"}
        names |= {name.lower(): name for name in FEASTS | CALENDAR}
        return cls([names.get(word, word) for word in words])

    def text(self, passage: Tokens) -> str:
        return reading_form(" ".join(self._spellings[token] for token in passage), keep_placeholders=True)

    def _encode(self, passage: str) -> Tokens:
        """Return a passage's tokens, with its end token."""
        words = as_scored(passage).split()[:PASSAGE_WORDS]
        return (*(self._tokens.get(word, UNKNOWN) for word in words), END)
