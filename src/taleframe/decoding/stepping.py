"""The stepping interface, which is all that a decoder knows about a model, and its steppers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from taleframe.encoders.features import Feature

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
    mask: Tensor  # (rows, positions): False at padding

    def select(self, rows: Sequence[int]) -> "Step":
        index = list(rows)
        return Step(self.logits[index], self.hidden[index], self.mask[index])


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
class Hypothesis:
    """A passage being written."""

    row: Row
    tokens: Tokens = ()
    log_prob: float = 0.0
    ended: bool = False
    parent: int = 0  # the stepper's row that its last token extends


@dataclass(frozen=True, eq=False)
class Vectors:
    """Vectors that a storyteller has computed, such as a prefix."""

    rows: Tensor  # (positions, width)

    def load(self) -> Tensor:
        return self.rows


Piece = int | Feature | Vectors  # a token, or vectors in the place of some
Layers = list[tuple[Tensor, Tensor]]  # keys and values: (rows, heads, positions, head width)


class LanguageModel(Protocol):
    """A back end for a language model whose contexts mix tokens and vectors."""

    size: int  # of its vocabulary

    def embed(self, pieces: Sequence[Piece]) -> list[Tensor]:
        """Return one (positions, width) tensor for each piece."""

    def advance(
        self, past: Layers, inputs: Tensor, positions: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Layers]:
        """Return the last position's logits, the new positions' final states, and the past with them added.

        `inputs` is (rows, new positions, width). `mask` covers the past too, and is False at padding.
        """


@dataclass(frozen=True)
class _State:
    layers: Layers
    hidden: Tensor  # (rows, positions, width)
    mask: Tensor  # (rows, positions)

    def select(self, rows: Sequence[int], positions: int | None = None) -> "_State":
        index = torch.tensor(rows, device=self.mask.device)

        def take(cached: Tensor) -> Tensor:
            return cached[:, :, :positions].index_select(0, index)

        layers = [(take(keys), take(values)) for keys, values in self.layers]
        return _State(layers, self.hidden[index, :positions], self.mask[index, :positions])


@dataclass(frozen=True)
class _CachedContext:
    album: int
    pieces: Sequence[Piece]
    ends: list[int]  # the cache position after each piece


class CausalStepper:
    """Steps a causal language model over each row's context, and reuses the cache of a shared start."""

    def __init__(
        self, model: LanguageModel, contexts: Callable[[Sequence[Row]], Sequence[Sequence[Piece]]]
    ) -> None:
        self._model = model
        self._contexts_for = contexts
        self._cached: list[_CachedContext] = []
        self._at_start: _State | None = None
        self._state: _State

    def start(self, rows: Sequence[Row]) -> Step:
        contexts = self._contexts_for(rows)
        shared = [self._shared(row.album, context) for row, context in zip(rows, contexts, strict=True)]
        kept = [ends[-1] if ends else 0 for _, ends in shared]
        past = None
        if self._at_start is not None and max(kept):
            past = self._at_start.select([source for source, _ in shared], max(kept))
            columns = torch.arange(max(kept), device=past.mask.device)
            past.mask.logical_and_(columns < columns.new_tensor(kept)[:, None])
        fresh = [self._model.embed(p[len(ends) :]) for p, (_, ends) in zip(contexts, shared, strict=True)]
        chunks = [torch.cat(pieces) for pieces in fresh]
        # Padding goes on the left, so that every row's newest position is the last.
        inputs = pad_sequence(chunks, batch_first=True, padding_side="left")
        ones = [chunk.new_ones(len(chunk), dtype=torch.bool) for chunk in chunks]
        step = self._run(past, inputs, pad_sequence(ones, batch_first=True, padding_side="left"))
        self._at_start = self._state
        self._cached = []
        for row, context, (_, ends), pieces, chunk in zip(rows, contexts, shared, fresh, chunks, strict=True):
            new_ends = (
                torch.tensor([len(piece) for piece in pieces]).cumsum(0) + step.mask.shape[1] - len(chunk)
            )
            self._cached.append(_CachedContext(row.album, context, ends + new_ends.tolist()))
        return step

    def feed(self, tokens: Sequence[int]) -> Step:
        inputs = torch.stack(self._model.embed(tokens))  # (rows, 1, width)
        return self._run(self._state, inputs, self._state.mask.new_ones(len(tokens), 1))

    def reorder(self, rows: Sequence[int]) -> None:
        if list(rows) != list(range(len(self._state.mask))):
            self._state = self._state.select(rows)

    def _shared(self, album: int, pieces: Sequence[Piece]) -> tuple[int, list[int]]:
        """Return the earlier row with the longest common beginning, and where its common pieces end."""
        best: tuple[int, list[int]] = (0, [])
        for source, earlier in enumerate(self._cached):
            if earlier.album == album:
                most = min(len(earlier.pieces), len(pieces) - 1)  # the last piece must run, to give logits
                count = next((i for i in range(most) if earlier.pieces[i] != pieces[i]), most)
                if count > len(best[1]):
                    best = (source, earlier.ends[:count])
        return best

    def _run(self, past: _State | None, inputs: Tensor, mask: Tensor) -> Step:
        mask = torch.cat([past.mask, mask], dim=1) if past else mask
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -inputs.shape[1] :]  # padding takes no position
        logits, hidden, layers = self._model.advance(past.layers if past else [], inputs, positions, mask)
        hidden = torch.cat([past.hidden, hidden], dim=1) if past else hidden
        self._state = _State(layers, hidden, mask)
        return Step(logits, hidden, mask)


class RepeatedStepper:
    """Makes every album a copy of the first, to draw several versions from one reading of its prompt."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self.feed = stepper.feed
        self.reorder = stepper.reorder

    def start(self, rows: Sequence[Row]) -> Step:
        asked = [replace(row, album=0) for row in rows]
        distinct = list(dict.fromkeys(asked))
        sources = list(map(distinct.index, asked))
        step = self._stepper.start(distinct)
        self._stepper.reorder(sources)
        return step.select(sources)


# Only tokens at least this likely, relative to the likeliest, can gain: the ratio of two tiny
# probabilities is noise (Li et al., "Contrastive Decoding", 2023).
_PLAUSIBLE = math.log(0.1)


class GuidedStepper:
    """Guidance: runs each row again without its photo, and adds weight x (log p - log p without it)."""

    def __init__(self, stepper: Stepper, weight: float) -> None:
        self._stepper = stepper
        self._weight = weight

    def start(self, rows: Sequence[Row]) -> Step:
        return self._mix(
            self._stepper.start([twin for row in rows for twin in (row, replace(row, blind=True))])
        )

    def feed(self, tokens: Sequence[int]) -> Step:
        return self._mix(self._stepper.feed([token for token in tokens for _ in range(2)]))

    def reorder(self, rows: Sequence[int]) -> None:
        self._stepper.reorder([2 * row + twin for row in rows for twin in range(2)])

    def _mix(self, step: Step) -> Step:
        log_probs = step.logits.log_softmax(-1)
        seeing = log_probs[::2]
        blind = log_probs[1::2]
        gain = seeing - blind
        plausible = seeing >= seeing.amax(-1, keepdim=True) + _PLAUSIBLE
        gain = gain.where(plausible, gain.clamp(max=0))
        return Step(seeing + self._weight * gain, step.hidden[::2], step.mask[::2])
