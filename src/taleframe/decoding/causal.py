"""The stepping interface over a decoder-only language model, with a key-value cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from taleframe.decoding.stepping import Row, Step
from taleframe.encoders.store import Feature


@dataclass(frozen=True, eq=False)
class Vectors:
    """Vectors that a storyteller has computed, such as a prefix."""

    rows: Tensor  # (positions, width)

    def load(self) -> Tensor:
        return self.rows


Piece = int | Feature | Vectors  # a token, or vectors in the place of some
Layers = list[tuple[Tensor, Tensor]]  # keys and values: (rows, heads, positions, head width)


class Causal(Protocol):
    """A back end for a language model whose prompts mix tokens and vectors."""

    size: int  # of its vocabulary

    def embed(self, pieces: Sequence[Piece]) -> list[Tensor]:
        """One (positions, width) tensor for each piece."""

    def advance(
        self, past: Layers, inputs: Tensor, positions: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor, Layers]:
        """The last position's logits, the new positions' final states, and the past with them added.

        `inputs` is (rows, new positions, width). `real` covers the past too, and is False at padding.
        """


@dataclass(frozen=True)
class _State:
    layers: Layers
    hidden: Tensor  # (rows, positions, width)
    real: Tensor  # (rows, positions)

    def select(self, rows: Sequence[int], positions: int | None = None) -> "_State":
        index = torch.tensor(rows, device=self.real.device)

        def take(cached: Tensor) -> Tensor:
            return cached[:, :, :positions].index_select(0, index)

        layers = [(take(keys), take(values)) for keys, values in self.layers]
        return _State(layers, self.hidden[index, :positions], self.real[index, :positions])


@dataclass(frozen=True)
class _Prompt:
    album: int
    pieces: Sequence[Piece]
    ends: list[int]  # the cache position after each piece


class CausalStepper:
    """`prompts` says what each row has read. What it shares with an earlier prompt is not computed again."""

    def __init__(self, model: Causal, prompts: Callable[[Sequence[Row]], Sequence[Sequence[Piece]]]) -> None:
        self._model = model
        self._prompts_for = prompts
        self._prompts: list[_Prompt] = []
        self._at_start: _State | None = None
        self._state: _State

    def start(self, rows: Sequence[Row]) -> Step:
        prompts = self._prompts_for(rows)
        shared = [self._shared(row.album, prompt) for row, prompt in zip(rows, prompts, strict=True)]
        kept = [ends[-1] if ends else 0 for _, ends in shared]
        past = None
        if self._at_start is not None and max(kept):
            past = self._at_start.select([source for source, _ in shared], max(kept))
            columns = torch.arange(max(kept), device=past.real.device)
            past.real.logical_and_(columns < columns.new_tensor(kept)[:, None])
        fresh = [self._model.embed(p[len(ends) :]) for p, (_, ends) in zip(prompts, shared, strict=True)]
        chunks = [torch.cat(pieces) for pieces in fresh]
        # Padding goes on the left, so that every row's newest position is the last.
        inputs = pad_sequence(chunks, batch_first=True, padding_side="left")
        ones = [chunk.new_ones(len(chunk), dtype=torch.bool) for chunk in chunks]
        step = self._run(past, inputs, pad_sequence(ones, batch_first=True, padding_side="left"))
        self._at_start = self._state
        self._prompts = []
        for row, prompt, (_, ends), pieces, chunk in zip(rows, prompts, shared, fresh, chunks, strict=True):
            new_ends = (
                torch.tensor([len(piece) for piece in pieces]).cumsum(0) + step.real.shape[1] - len(chunk)
            )
            self._prompts.append(_Prompt(row.album, prompt, ends + new_ends.tolist()))
        return step

    def feed(self, tokens: Sequence[int]) -> Step:
        inputs = torch.stack(self._model.embed(tokens))  # (rows, 1, width)
        return self._run(self._state, inputs, self._state.real.new_ones(len(tokens), 1))

    def reorder(self, rows: Sequence[int]) -> None:
        if list(rows) != list(range(len(self._state.real))):
            self._state = self._state.select(rows)

    def _shared(self, album: int, pieces: Sequence[Piece]) -> tuple[int, list[int]]:
        """The earlier row with the longest common beginning, and where its common pieces end."""
        best: tuple[int, list[int]] = (0, [])
        for source, earlier in enumerate(self._prompts):
            if earlier.album == album:
                most = min(len(earlier.pieces), len(pieces) - 1)  # the last piece must run, to give logits
                count = next((i for i in range(most) if earlier.pieces[i] != pieces[i]), most)
                if count > len(best[1]):
                    best = (source, earlier.ends[:count])
        return best

    def _run(self, past: _State | None, inputs: Tensor, real: Tensor) -> Step:
        real = torch.cat([past.real, real], dim=1) if past else real
        positions = (real.cumsum(1) - 1).clamp(min=0)[:, -inputs.shape[1] :]  # padding takes no position
        logits, hidden, layers = self._model.advance(past.layers if past else [], inputs, positions, real)
        hidden = torch.cat([past.hidden, hidden], dim=1) if past else hidden
        self._state = _State(layers, hidden, real)
        return Step(logits, hidden, real)
