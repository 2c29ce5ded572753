"""The manager and the worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize
from torch.utils.checkpoint import checkpoint

from taleframe.decoding.stepping import Tokens
from taleframe.storytellers.tarn.lexicon import END
from taleframe.storytellers.tarn.settings import ModelSettings

# The standard deviations that a warm start gives the embedding and the output layer.
_EMBEDDING_STD = 0.5
_OUTPUT_STD = 0.1

State = tuple[Tensor, Tensor]  # an LSTM's hidden state and cell, each (rows, width)


@dataclass(frozen=True)
class Worker:
    """The worker in the midst of one passage for each row."""

    task: Tensor  # (rows, 4 x width): what the photo and the goal add to the gates, the same at every word
    hidden: Tensor
    cell: Tensor

    def select(self, rows: Tensor | list[int] | slice) -> "Worker":
        return Worker(self.task[rows], self.hidden[rows], self.cell[rows])


class Network(nn.Module):
    recomputes = False  # the worker's steps, in the backward pass

    def __init__(self, settings: ModelSettings, photo_width: int, tokens: int) -> None:
        super().__init__()
        width = settings.width
        self.start = tokens  # the start token is read, and never written
        self.manager_start = nn.Linear(photo_width, width)
        self.manager = nn.LSTMCell(2 * photo_width + width, width)
        self.worker_start = nn.Linear(photo_width + width, width)
        # The worker is an LSTM cell on [photo; goal; word]. Its input matrix is in two parts, so that the
        # photo's and the goal's, nine tenths of it, is applied once for a passage and not at every word.
        self.worker_task = nn.Linear(photo_width + width, 4 * width)
        self.worker_word = nn.Linear(settings.word_width, 4 * width)
        self.worker_state = nn.Linear(width, 4 * width, bias=False)
        self.embedding = nn.Embedding(tokens + 1, settings.word_width)
        self.output = nn.Linear(width, tokens, bias=False)
        self.dropout = nn.Dropout(settings.dropout)
        for weight in self.parameters():
            nn.init.uniform_(weight, -0.1, 0.1)

    def forward(self, albums: Sequence[Tensor], stories: Sequence[Sequence[Tokens]]) -> list[list[Tensor]]:
        """Return the log-probability of each token. An album is (photos, photo width)."""
        order = sorted(range(len(albums)), key=lambda at: -len(stories[at]))  # those still going come first
        means = torch.stack([albums[at].mean(0) for at in order])
        manager, summary = self.begin(means)
        places = []
        states = []
        reading = self._read_checkpointed if self.recomputes else self.read
        for place in range(len(stories[order[0]])):
            going = [at for at in order if place < len(stories[at])]
            photos = torch.stack([albums[at][place] for at in going])
            count = len(going)
            manager = self.manage(
                (manager[0][:count], manager[1][:count]), means[:count], photos, summary[:count]
            )
            passages = [stories[at][place] for at in going]
            read, summary = reading(self.start_worker(photos, manager), [_words(each) for each in passages])
            # A passage that the limit cut off has no end token to predict.
            states += [own[: len(passage)] for own, passage in zip(read, passages, strict=True)]
            places += [(at, passage) for at, passage in zip(going, passages, strict=True)]
        targets = torch.tensor([token for _, passage in places for token in passage], device=means.device)
        log_probs = -nn.functional.cross_entropy(self.logits(torch.cat(states)), targets, reduction="none")
        found: list[list[Tensor]] = [[] for _ in albums]
        for (at, _), own in zip(places, log_probs.split([len(p) for _, p in places]), strict=True):
            found[at].append(own)
        return found

    def begin(self, means: Tensor) -> tuple[State, Tensor]:
        """Return the manager's first state, and an empty summary."""
        hidden = self.manager_start(means).tanh().float()
        return (hidden, torch.zeros_like(hidden)), torch.zeros_like(hidden)

    def manage(self, state: State, means: Tensor, photos: Tensor, summary: Tensor) -> State:
        """Step the manager. Its hidden state is the next passage's goal."""
        hidden, cell = self.manager(torch.cat([means, photos, summary], dim=1), state)
        return hidden, cell

    def start_worker(self, photos: Tensor, manager: State) -> Worker:
        task = torch.cat([photos, self.dropout(manager[0])], dim=1)
        hidden = self.worker_start(task).tanh().float()
        return Worker(self.worker_task(task), hidden, torch.zeros_like(hidden))

    def feed(self, worker: Worker, tokens: Sequence[int]) -> Worker:
        gates = worker.task + self._word_gates(torch.tensor(tokens, device=worker.task.device))
        return Worker(worker.task, *self._step(gates, worker.hidden, worker.cell))

    def read(self, worker: Worker, passages: Sequence[Tokens]) -> tuple[Sequence[Tensor], Tensor]:
        """Return each row's states after the start and after each word, and the last of them: its summary.

        No row runs on past its own end, so none depends on the lengths of the others.
        """
        device = worker.task.device
        sizes = [len(passage) + 1 for passage in passages]
        tokens = torch.tensor([*chain.from_iterable((self.start, *p) for p in passages)], device=device)
        lengths = torch.tensor(sizes, device=device)
        ends = lengths.cumsum(0)
        order = lengths.argsort(descending=True, stable=True)
        going = torch.arange(max(sizes), device=device)[:, None] < lengths[order]  # (words, rows)
        times, ranks = going.nonzero().T
        rows = order[ranks]
        places = (ends - lengths)[rows] + times  # in `tokens`, word by word across the rows
        gates = worker.task.index_select(0, rows) + self._word_gates(tokens[places])
        hidden = worker.hidden[order]
        cell = worker.cell[order]
        steps = []
        for now in gates.split(going.sum(1).tolist()):
            hidden, cell = self._step(now, hidden[: len(now)], cell[: len(now)])
            steps.append(hidden)
        states = torch.cat(steps).index_select(0, places.argsort())
        return states.split(sizes), states[ends - 1]

    def logits(self, states: Tensor) -> Tensor:
        return linear(self.dropout(states).tanh(), self.output.weight).float()

    def _read_checkpointed(
        self, worker: Worker, passages: Sequence[Tokens]
    ) -> tuple[Sequence[Tensor], Tensor]:
        # As bare tensors, by which torch finds the GPU whose dropout it must draw again.
        parts = worker.task, worker.hidden, worker.cell
        found: tuple[Sequence[Tensor], Tensor] = checkpoint(
            lambda *own: self.read(Worker(*own), passages), *parts, use_reentrant=False
        )
        return found

    def _word_gates(self, tokens: Tensor) -> Tensor:
        gates: Tensor = self.worker_word(self.dropout(self.embedding(tokens)))
        return gates

    def _step(self, gates: Tensor, hidden: Tensor, cell: Tensor) -> State:
        input_gate, forget_gate, candidate, output_gate = (
            (gates + self.worker_state(hidden)).float().chunk(4, dim=1)
        )
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * cell.tanh(), cell


def _words(passage: Tokens) -> Tokens:
    return passage[:-1] if passage[-1] == END else passage


@torch.no_grad()
def warm_start(network: Network, vectors: Tensor, first: int) -> None:
    """Set both word tables to the principal components of `vectors`, one for each token from `first`."""
    centred = vectors - vectors.mean(0)
    components = centred @ torch.linalg.svd(centred, full_matrices=False).Vh.T
    for table, std in ((network.embedding.weight, _EMBEDDING_STD), (network.output.weight, _OUTPUT_STD)):
        kept = normalize(components[:, : table.shape[1]], dim=-1)
        table[first : first + len(kept), : kept.shape[1]] = kept * std * kept.shape[1] ** 0.5
