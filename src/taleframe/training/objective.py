"""What a run minimises, and by what it chooses the weights to keep."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch

from taleframe.encoders.runtime import Runtime
from taleframe.storytellers.base import Example, Loss, Stage, Storyteller, likelihood

Figures = dict[str, float]  # for the log
# Adds a weight times the gradient of a loss's mean over some examples, and returns that mean.
Descend = Callable[[Loss, Sequence[Example], float], float]


class Objective(Protocol):
    def learn(self, stage: Stage, batch: Sequence[Example], descend: Descend) -> Figures:
        """Leave one step's gradient. Among the figures is `loss`."""

    def validate(self, stage: Stage) -> tuple[float, Figures]:
        """A cost, of which the lowest is kept, and figures."""


class Likelihood:
    """The stage's own loss."""

    def __init__(self, storyteller: Storyteller, runtime: Runtime, batch_size: int) -> None:
        self._storyteller, self._runtime, self._batch_size = storyteller, runtime, batch_size

    def learn(self, stage: Stage, batch: Sequence[Example], descend: Descend) -> Figures:
        self._storyteller.train()
        return {"loss": descend(stage.loss, batch, 1)}

    @torch.no_grad()
    def validate(self, stage: Stage) -> tuple[float, Figures]:
        model = self._storyteller.eval()
        parts = [part for batch in cut(stage.validation, self._batch_size) for part in model.parts(batch)]
        with self._runtime.autocast():
            results = [model(likelihood, part) for part in parts]
        loss: float = sum(float(total) for total, _ in results) / sum(count for _, count in results)
        return loss, {"validation_loss": loss}


def cut(examples: Sequence[Example], size: int) -> list[Sequence[Example]]:
    return [examples[start : start + size] for start in range(0, len(examples), size)]
