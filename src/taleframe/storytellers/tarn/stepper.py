"""The stepping interface over the manager and the worker."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from taleframe.decoding.stepping import Row, Step
from taleframe.storytellers.tarn.network import Network, State, Worker


class TarnStepper:
    """Steps the manager and the worker. A blind row sees none of its album's photos."""

    def __init__(self, network: Network, albums: Sequence[Tensor]) -> None:
        self._network = network
        self._albums = albums
        self._means = torch.stack([album.mean(0) for album in albums])
        self._managers: dict[Row, State] = {}  # with the goal of each row's next passage
        self._worker: Worker
        self._states: Tensor  # (rows, words so far, width)

    def start(self, rows: Sequence[Row]) -> Step:
        self._worker = self._started(rows)
        self._managers = {row: self._managers[row] for row in rows}
        self._states = self._worker.hidden[:, None][:, :0]
        return self.feed([self._network.start] * len(rows))

    def feed(self, tokens: Sequence[int]) -> Step:
        self._worker = self._network.feed(self._worker, tokens)
        self._states = torch.cat([self._states, self._worker.hidden[:, None]], dim=1)
        mask = self._states.new_ones(self._states.shape[:2], dtype=torch.bool)
        return Step(self._network.logits(self._worker.hidden), self._states, mask)

    def reorder(self, rows: Sequence[int]) -> None:
        if list(rows) != list(range(len(self._states))):
            self._worker = self._worker.select(list(rows))
            self._states = self._states[list(rows)]

    def _started(self, rows: Sequence[Row]) -> Worker:
        new = [row for row in dict.fromkeys(rows) if row not in self._managers]
        if first := [row for row in new if not row.told]:
            self._manage(first, *self._network.begin(self._photos(first)[0]))
        if later := [row for row in new if row.told]:
            before = [replace(row, told=row.told[:-1]) for row in later]
            _, summary = self._network.read(self._started(before), [row.told[-1] for row in later])
            self._manage(later, self._stacked(before), summary)
        return self._network.start_worker(self._photos(rows)[1], self._stacked(rows))

    def _manage(self, rows: Sequence[Row], state: State, summary: Tensor) -> None:
        hidden, cell = self._network.manage(state, *self._photos(rows), summary)
        self._managers |= zip(rows, zip(hidden, cell, strict=True), strict=True)

    def _stacked(self, rows: Sequence[Row]) -> State:
        hidden, cell = zip(*(self._managers[row] for row in rows), strict=True)
        return torch.stack(hidden), torch.stack(cell)

    def _photos(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Return each row's mean photo, and its next photo."""
        shown = self._means.new_tensor([not row.blind for row in rows])[:, None]
        photos = torch.stack([self._albums[row.album][len(row.told)] for row in rows])
        return self._means[[row.album for row in rows]] * shown, photos * shown
