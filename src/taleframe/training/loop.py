"""The training loop. It knows a storyteller only through `Storyteller`, its `Plan` and an `Objective`."""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
from more_itertools import chunked

from taleframe.errors import TaleframeError
from taleframe.files import append_line, read_journal, write_journal
from taleframe.progress import log, progress
from taleframe.runtime.devices import Runtime
from taleframe.storytellers.base import Epoch, Example, Plan, Stage, Storyteller
from taleframe.training import checkpoint
from taleframe.training.checkpoint import Position
from taleframe.training.descent import Descent
from taleframe.training.objective import Figures, Objective
from taleframe.training.recipe import Schedule

CHECKPOINT = "checkpoint.safetensors"
LOG = "log.jsonl"
_SEED_STRIDE = 0x9E3779B1  # keeps seeds and processes apart in the 32 bits that the CPU's generator reads


class Trainer:
    """`keep` is called whenever the storyteller is the best so far in its stage."""

    def __init__(
        self,
        storyteller: Storyteller,
        objective: Objective,
        settings: Schedule,
        seed: int,
        runtime: Runtime,
        run: Path,
        keep: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._run = run
        self._keep = keep if runtime.processes.is_main else lambda: None
        self._objective = objective
        self._seed = seed
        self._weights = storyteller.weights()
        self._descent = Descent(storyteller, settings, runtime)
        self._processes = runtime.processes

    def fit(self, plan: Plan) -> None:
        settings = self._settings
        at = self._resume()
        total = sum(
            math.ceil(len(stage.examples) / settings.batch_size) for stage in plan.planned or plan.stages
        )
        total = min(total, settings.max_steps or total)
        with progress("Training", total, at.step) as advance:
            while not at.finished and (stage := plan.next(at.epochs)):
                batches = self._batches(stage, len(at.epochs))
                for batch in batches[at.batch :]:
                    rate = self._rate(at.step, total) * self._plateau(at.costs.get(stage.name, []))
                    figures = self._step(stage, batch, rate, at.step)
                    at.step = at.step + 1
                    at.batch = at.batch + 1
                    record: dict[str, object] = {
                        "step": at.step,
                        "epoch": len(at.epochs),
                        "stage": stage.name,
                    }
                    record |= figures | {"rate": rate}
                    stop = at.step == settings.max_steps
                    cost = None
                    if stop or self._due(plan, stage, at, at.batch == len(batches)):
                        cost, found = self._validate(stage, at)
                        record |= {"validation_loss": None, **found}
                        last = stage.name == plan.stages[-1].name
                        stop |= last and self._out_of_patience(at.costs.get(stage.name, []))
                    if epoch_over := stop or at.batch == len(batches):
                        at.epochs.append(Epoch(stage.name, cost))
                        at.batch = 0
                        at.finished = stop or not plan.next(at.epochs)
                    if self._processes.is_main:
                        append_line(self._run / LOG, record)
                        if epoch_over or at.step % settings.checkpoint_every == 0:
                            checkpoint.save(
                                self._run / CHECKPOINT, at, self._weights, self._descent.optimizer
                            )
                    advance(note=_describe(figures, ("loss", "reward"), 3))
                    if epoch_over:
                        break

    def _resume(self) -> Position:
        at = Position()
        if (self._run / CHECKPOINT).exists():
            at = checkpoint.restore(self._run / CHECKPOINT, self._weights, self._descent.optimizer)
            log.info("This run has already finished." if at.finished else f"Carrying on from step {at.step}.")
        self._processes.follow_leader(
            list(self._weights.values())
        )  # two devices may calibrate a little apart
        if self._processes.is_main:  # steps after the checkpoint are taken again
            write_journal(self._run / LOG, read_journal(self._run / LOG)[: at.step])
        return at

    def _batches(self, stage: Stage, epoch: int) -> list[Sequence[Example]]:
        examples = list(stage.examples)
        random.Random(f"{self._seed} {epoch}").shuffle(examples)
        return list(chunked(examples, self._settings.batch_size))

    def _rate(self, step: int, total: int) -> float:
        settings = self._settings
        warmup = min(settings.warmup_steps, total // 2)
        if step < warmup:
            return settings.learning_rate * (step + 1) / warmup
        # A curriculum may run past the planned steps. It then keeps the last rate.
        elapsed = (min(step, total - 1) - warmup) / (settings.schedule_stretch * total - warmup)
        decay = {"linear": 1 - elapsed, "cosine": (1 + math.cos(math.pi * elapsed)) / 2, "constant": 1.0}
        return settings.learning_rate * decay[settings.schedule]

    def _plateau(self, costs: Sequence[float]) -> float:
        return self._settings.plateau_decay ** sum(now >= before for before, now in pairwise(costs))

    def _out_of_patience(self, costs: Sequence[float]) -> bool:
        return bool(costs) and 0 < self._settings.patience < len(costs) - costs.index(min(costs))

    def _due(self, plan: Plan, stage: Stage, at: Position, epoch_over: bool) -> bool:
        every = self._settings.validate_every
        if epoch_over and (
            self._settings.validate_epochs or not plan.next([*at.epochs, Epoch(stage.name, None)])
        ):
            return True
        return every > 0 and at.step % every == 0

    def _step(self, stage: Stage, batch: Sequence[Example], rate: float, step: int) -> Figures:
        torch.manual_seed(
            ((self._seed * self._processes.size + self._processes.rank) * _SEED_STRIDE + step) % 2**32
        )
        if figures := self._descent.step(partial(self._objective.learn, stage, batch), rate):
            return figures
        raise TaleframeError(
            f"Training diverged at step {step + 1}. Start a new run with a lower learning_rate."
        )

    def _validate(self, stage: Stage, at: Position) -> tuple[float | None, Figures]:
        """With nothing held out, the latest weights are the ones kept."""
        if not stage.validation:
            self._keep()
            return None, {}
        cost, figures = self._objective.validate(stage)
        log.info("Step %d: %s", at.step, _describe(figures, ("validation_loss", "validation_reward"), 4))
        at.costs.setdefault(stage.name, []).append(cost)
        if cost < at.best.get(stage.name, math.inf):
            at.best[stage.name] = cost
            self._keep()
        return cost, figures


def _describe(figures: Figures, names: Sequence[str], places: int) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {figures[name]:.{places}f}" for name in names if name in figures
    )
