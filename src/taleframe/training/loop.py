"""The training loop. It knows a storyteller only through `Storyteller` and its `Plan`."""

import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from accelerate import Accelerator

from taleframe.encoders.runtime import Runtime
from taleframe.errors import TaleframeError
from taleframe.files import append_line, read_journal, write_journal
from taleframe.progress import log, progress
from taleframe.storytellers.base import Epoch, Example, Plan, Stage, Storyteller, likelihood
from taleframe.training import checkpoint
from taleframe.training.checkpoint import Position
from taleframe.training.recipe import Training

CHECKPOINT, LOG = "checkpoint.safetensors", "log.jsonl"


class Trainer:
    """`keep` is called whenever the storyteller is the best so far in its stage."""

    def __init__(
        self,
        storyteller: Storyteller,
        settings: Training,
        runtime: Runtime,
        run: Path,
        keep: Callable[[], None],
    ) -> None:
        self._storyteller, self._settings, self._run, self._keep = storyteller, settings, run, keep
        self._weights = storyteller.weights()
        # Accelerate fixes its device and precision once a process, and one process may make several runs.
        self._accelerator = Accelerator(device_placement=False)
        if self._accelerator.num_processes > 1:
            raise TaleframeError("Training runs in one process. Start it without `accelerate launch`.")
        self._autocast = runtime.autocast()
        self._adamw = torch.optim.AdamW(
            self._weights.values(),
            weight_decay=settings.weight_decay,
            eps=settings.epsilon,
            fused=runtime.device.type != "mps",
        )
        self._model, self._optimizer = self._accelerator.prepare(storyteller, self._adamw)

    def fit(self, plan: Plan) -> None:
        settings, at = self._settings, self._resume()
        total = sum(
            math.ceil(len(stage.examples) / settings.batch_size) for stage in plan.planned or plan.stages
        )
        total = min(total, settings.max_steps or total)
        with progress("Training", total, at.step) as advance:
            while not at.finished and (stage := plan.next(at.epochs)):
                batches = self._batches(stage, len(at.epochs))
                for batch in batches[at.batch :]:
                    rate = self._rate(at.step, total)
                    loss = self._step(stage, batch, rate, at.step)
                    at.step, at.batch = at.step + 1, at.batch + 1
                    record = {
                        "step": at.step,
                        "epoch": len(at.epochs),
                        "stage": stage.name,
                        "loss": loss,
                        "rate": rate,
                    }
                    cut_short = at.step == settings.max_steps
                    epoch_over = at.batch == len(batches) or cut_short
                    if epoch_over or (settings.validate_every and at.step % settings.validate_every == 0):
                        record["validation_loss"] = validation_loss = self._validate(stage, at)
                    append_line(self._run / LOG, record)
                    if epoch_over:
                        at.epochs.append(Epoch(stage.name, validation_loss))
                        at.batch, at.finished = 0, cut_short or not plan.next(at.epochs)
                    if epoch_over or at.step % settings.checkpoint_every == 0:
                        checkpoint.save(self._run / CHECKPOINT, at, self._weights, self._adamw)
                    advance(note=f"loss {loss:.3f}")
                    if epoch_over:
                        break

    def _resume(self) -> Position:
        at = Position()
        if (self._run / CHECKPOINT).exists():
            at = checkpoint.restore(self._run / CHECKPOINT, self._weights, self._adamw)
            log.info("This run has already finished." if at.finished else f"Carrying on from step {at.step}.")
        # Steps after the checkpoint are taken again.
        write_journal(self._run / LOG, read_journal(self._run / LOG)[: at.step])
        return at

    def _batches(self, stage: Stage, epoch: int) -> list[Sequence[Example]]:
        examples = list(stage.examples)
        random.Random(f"{self._settings.seed} {epoch}").shuffle(examples)
        return self._cut(examples)

    def _cut(self, examples: Sequence[Example]) -> list[Sequence[Example]]:
        size = self._settings.batch_size
        return [examples[start : start + size] for start in range(0, len(examples), size)]

    def _rate(self, step: int, total: int) -> float:
        settings = self._settings
        warmup = min(settings.warmup_steps, total // 2)
        if step < warmup:
            return settings.learning_rate * (step + 1) / warmup
        # A curriculum may run past the planned steps. It then keeps the last rate.
        elapsed = (min(step, total - 1) - warmup) / (settings.schedule_stretch * total - warmup)
        decay = {"linear": 1 - elapsed, "cosine": (1 + math.cos(math.pi * elapsed)) / 2, "constant": 1.0}
        return settings.learning_rate * decay[settings.schedule]

    def _step(self, stage: Stage, batch: Sequence[Example], rate: float, step: int) -> float:
        torch.manual_seed(self._settings.seed << 32 | step)
        self._storyteller.train()
        self._optimizer.zero_grad()
        total, count = 0.0, 0
        for part in self._storyteller.parts(batch):
            with self._autocast:
                loss, size = self._model(stage.loss, part)
            self._accelerator.backward(loss)
            total, count = total + loss.item(), count + size
        for weight in self._weights.values():
            if weight.grad is not None:
                weight.grad /= count  # only now known for the whole batch
        norm = self._accelerator.clip_grad_norm_(self._weights.values(), self._settings.clip_norm or math.inf)
        if not math.isfinite(total + float(norm)):
            raise TaleframeError(
                f"Training diverged at step {step + 1}. Start a new run with a lower train.learning_rate."
            )
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._optimizer.step()
        return total / count

    @torch.no_grad()
    def _validate(self, stage: Stage, at: Position) -> float | None:
        """With nothing held out, the latest weights are the ones kept."""
        if not stage.validation:
            self._keep()
            return None
        self._storyteller.eval()
        parts = [part for batch in self._cut(stage.validation) for part in self._storyteller.parts(batch)]
        with self._autocast:
            results = [self._storyteller(likelihood, part) for part in parts]
        loss: float = sum(float(total) for total, _ in results) / sum(count for _, count in results)
        log.info("Step %d: validation loss %.4f", at.step, loss)
        if loss < at.best.get(stage.name, math.inf):
            at.best[stage.name] = loss
            self._keep()
        return loss
