"""The stepping interface over a transformers language model, with a key-value cache."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import DynamicCache, DynamicLayer, GradientCheckpointingLayer, PreTrainedModel

from taleframe.decoding.stepping import Row, Step
from taleframe.encoders.store import Feature

_ROW_POSITIONS = 64  # short sequences share a row of about this length


@dataclass(frozen=True, eq=False)
class Vectors:
    """Vectors that a storyteller has computed, such as a prefix."""

    rows: Tensor  # (positions, width)

    def load(self) -> Tensor:
        return self.rows


Piece = int | Feature | Vectors  # a token, or vectors in the place of some


class _FewRowsLinear(nn.Linear):
    """For the two rows of a guided step, the CPU's float32 kernel is thrice as fast with the weight first."""

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        if len(rows) != 2:
            return super().forward(input)
        return (self.weight @ rows.T).T.contiguous().view(*input.shape[:-1], -1)


class CausalModel(nn.Module):
    """A decoder-only language model whose prompts mix tokens and vectors."""

    def __init__(self, body: PreTrainedModel, head: nn.Module) -> None:
        super().__init__()
        self.body, self.head = body, head

    def for_inference(self) -> None:
        if self.body.device.type == "cpu" and self.body.dtype == torch.float32:
            for module in self.modules():
                if type(module) is nn.Linear and module.bias is None:
                    module.__class__ = _FewRowsLinear

    def recompute_activations(self) -> None:
        """The library's own switch acts only in training mode, which would turn GPT-2's dropout on."""
        for layer in self.body.modules():
            if isinstance(layer, GradientCheckpointingLayer):
                layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)

    def embed(self, pieces: Sequence[Piece]) -> list[Tensor]:
        """One (positions, width) tensor for each piece."""
        ids = torch.tensor([p if isinstance(p, int) else 0 for p in pieces], device=self.body.device)
        tokens = self.body.get_input_embeddings()(ids)
        return [
            t if isinstance(p, int) else p.load().to(t) for p, t in zip(pieces, tokens.split(1), strict=True)
        ]

    def read(
        self, sequences: Sequence[Sequence[Piece]], scored: Sequence[Sequence[int]]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """For each sequence, the differentiable log-probabilities of its tokens at the indices `scored`.

        With them come the final-layer states that predict those tokens, each (scored tokens, width).
        """
        embedded = [self.embed(sequence) for sequence in sequences]
        hidden, starts = self._packed([torch.cat(pieces[:-1]) for pieces in embedded])
        places, targets = list[int](), list[Piece]()
        for sequence, pieces, indices, start in zip(sequences, embedded, scored, starts, strict=True):
            ends = list(accumulate(map(len, pieces), initial=start))
            places += [ends[i] - 1 for i in indices]
            targets += [sequence[i] for i in indices]
        states, sizes = hidden[places], [len(indices) for indices in scored]
        logits = self.head(states).float()  # (scored tokens, vocabulary)
        losses = nn.functional.cross_entropy(
            logits, torch.tensor(targets, device=logits.device), reduction="none"
        )
        return list((-losses).split(sizes)), list(states.split(sizes))

    def _packed(self, inputs: Sequence[Tensor]) -> tuple[Tensor, list[int]]:
        """The final-layer states of all inputs as (positions, width), and where each input's begin.

        Short inputs share rows, since padding each to the longest would double the work.
        """
        count = min(len(inputs), math.ceil(sum(map(len, inputs)) / _ROW_POSITIONS))
        rows, filled, places = [list[Tensor]() for _ in range(count)], [0] * count, {}
        for at in sorted(range(len(inputs)), key=lambda at: -len(inputs[at])):
            row = filled.index(min(filled))
            places[at] = (row, filled[row])
            rows[row].append(inputs[at])
            filled[row] += len(inputs[at])
        # Attention is causal, so padding on the right needs no mask. Where positions start again,
        # transformers hides all that came before.
        positions = None
        if count < len(inputs):
            numbered = [torch.cat([torch.arange(len(each)) for each in row]) for row in rows]
            positions = pad_sequence(numbered, batch_first=True).to(self.body.device)
        padded = pad_sequence([torch.cat(row) for row in rows], batch_first=True)
        hidden = self.body(inputs_embeds=padded, position_ids=positions, use_cache=False).last_hidden_state
        return hidden.flatten(0, 1), [
            row * max(filled) + column for _, (row, column) in sorted(places.items())
        ]


@dataclass(frozen=True)
class _State:
    layers: list[tuple[Tensor, Tensor]]  # keys and values: (rows, heads, positions, head width)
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

    def __init__(
        self, model: CausalModel, prompts: Callable[[Sequence[Row]], Sequence[Sequence[Piece]]]
    ) -> None:
        self._model, self._prompts_for = model, prompts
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
        self._at_start, self._prompts = self._state, []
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
        cache = DynamicCache()
        if past:
            real = torch.cat([past.real, real], dim=1)
            cache = _cache_of(past.layers)
        positions = (real.cumsum(1) - 1).clamp(min=0)[:, -inputs.shape[1] :]  # padding takes no position
        hidden = self._model.body(
            inputs_embeds=inputs, attention_mask=real, position_ids=positions, cache=cache, use_cache=True
        ).last_hidden_state
        logits = self._model.head(hidden[:, -1]).float()
        hidden = torch.cat([past.hidden, hidden], dim=1) if past else hidden
        self._state = _State([(keys, values) for keys, values, *_ in cache], hidden, real)
        return Step(logits, hidden, real)


def _cache_of(layers: list[tuple[Tensor, Tensor]]) -> DynamicCache:
    """A cache over these very tensors. Given them directly, the constructor would copy each."""
    cache = DynamicCache((keys[:, :, :0], values[:, :, :0]) for keys, values in layers)
    for layer, (keys, values) in zip(cache.layers, layers, strict=True):
        assert isinstance(layer, DynamicLayer)
        layer.keys, layer.values = keys, values
    return cache
