"""Count the n-grams of many texts once, into flat arrays that BLEU, CIDEr and rep-n share."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

LONGEST = 4


@dataclass(frozen=True)
class Counts:
    """The counts for one n: an entry for each distinct n-gram of each text, sorted by text and n-gram."""

    types: int  # distinct n-grams in all the texts
    text: Ints
    gram: Ints
    count: Ints
    starts: Ints  # (texts + 1,) where each text's entries begin

    def entries(self, texts: Ints) -> tuple[Ints, Ints]:
        """Return the entries of these texts, and for each entry its text's position in `texts`."""
        sizes = self.starts[texts + 1] - self.starts[texts]
        owner = np.repeat(np.arange(len(texts)), sizes)
        return np.arange(len(owner)) + (self.starts[texts] - np.cumsum(sizes) + sizes)[owner], owner

    def shared(self, ours: Ints, theirs: Ints) -> tuple[Ints, Ints, Ints]:
        """Find the n-grams in both texts of each pair. Return each one's pair, our entry and theirs."""
        entry, pair = self.entries(ours)
        keys = self.text * self.types + self.gram
        wanted = theirs[pair] * self.types + self.gram[entry]
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        found = keys[at] == wanted
        return pair[found], entry[found], at[found]


class NGrams:
    """The word ids of a set of texts, and their `Counts` for each n up to `LONGEST`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._index = {text: at for at, text in enumerate(dict.fromkeys(texts))}
        vocabulary = defaultdict[str, int](itertools.count().__next__)
        self.words = [list(map(vocabulary.__getitem__, text.split())) for text in self._index]
        self.lengths: Ints = np.array([len(words) for words in self.words], np.int64)
        flat = np.fromiter(chain.from_iterable(self.words), np.int64)
        text = np.repeat(np.arange(len(self.words)), self.lengths)
        place = np.arange(len(flat))
        room = np.cumsum(self.lengths)[text] - place  # words from here to the text's end
        gram = np.zeros_like(flat)
        self.orders: list[Counts] = []
        for n in range(1, LONGEST + 1):
            fits = room[place] >= n
            place = place[fits]
            # An n-gram is numbered by the shorter one that it extends, and its last word.
            types, gram = np.unique(gram[fits] * len(vocabulary) + flat[place + n - 1], return_inverse=True)
            size = max(1, len(types))
            keys, count = np.unique(text[place] * size + gram, return_counts=True)
            starts = np.searchsorted(keys, np.arange(len(self.words) + 1) * size)
            self.orders.append(Counts(size, keys // size, keys % size, count, starts))

    def find(self, texts: Iterable[str]) -> Ints:
        """Return the index of each text."""
        return np.fromiter(map(self._index.__getitem__, texts), np.int64)

    def groups(self, groups: Sequence[Sequence[str]]) -> tuple[Ints, Ints]:
        """Return the indices of all the groups' texts, and for each text the number of its group."""
        sizes = np.array([len(group) for group in groups], np.int64)
        return self.find(chain.from_iterable(groups)), np.repeat(np.arange(len(groups)), sizes)
