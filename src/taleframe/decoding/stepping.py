"""The stepping interface: all that a decoder knows about a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Row:
    """Where a passage starts: in which album of the batch, and after which passages."""

    album: int
    told: tuple[Tokens, ...] = ()  # without their end tokens
    blind: bool = False  # hide this passage's photo


@dataclass(frozen=True)
class Step:
    logits: Tensor  # (rows, vocabulary), for the next token
    hidden: Tensor  # (rows, positions, width): final-layer states so far, the newest last
    real: Tensor  # (rows, positions): False at padding

    def select(self, rows: Sequence[int]) -> "Step":
        index = list(rows)
        return Step(self.logits[index], self.hidden[index], self.real[index])


class Stepper(Protocol):
    """A row's results depend on its `Row` and the tokens fed since, never on the other rows."""

    def start(self, rows: Sequence[Row]) -> Step:
        """Begin the next passage of each row. These rows replace all earlier ones."""

    def feed(self, tokens: Sequence[int]) -> Step:
        """Append one token to each row."""

    def reorder(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order. A row may be repeated or left out."""


@dataclass(frozen=True)
class Vocabulary:
    pieces: Sequence[str]  # each token's text, with its leading space; empty for special tokens
    end: int  # the token that ends a passage


@dataclass(frozen=True)
class Draft:
    """A passage being written."""

    row: Row
    tokens: Tokens = ()
    log_prob: float = 0.0
    ended: bool = False
    parent: int = 0  # the stepper's row that its last token extends
