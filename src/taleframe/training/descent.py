"""One step down the gradient of a batch, which may be sliced, and shared among processes."""

import math
from collections.abc import Callable, Sequence

import torch
from more_itertools import chunked

from taleframe.progress import log
from taleframe.runtime.devices import Runtime
from taleframe.runtime.processes import SINGLE_PROCESS
from taleframe.storytellers.base import Example, Loss, Storyteller
from taleframe.training.objective import Descend, Figures
from taleframe.training.recipe import Schedule


class Descent:
    """Every process is given the whole batch, and ends with the same weights."""

    def __init__(self, storyteller: Storyteller, settings: Schedule, runtime: Runtime) -> None:
        self._storyteller = storyteller
        self._settings = settings
        self._runtime = runtime
        self._weights = list(storyteller.weights().values())
        self.optimizer = torch.optim.AdamW(
            self._weights,
            weight_decay=settings.weight_decay,
            eps=settings.epsilon,
            amsgrad=settings.amsgrad,
            fused=runtime.device.type != "mps",
        )
        if (size := math.ceil(settings.batch_size / settings.accumulate)) < runtime.processes.size:
            log.warning(
                "%d processes share %d examples at a time, so some idle.", runtime.processes.size, size
            )
        if settings.accumulate > 1 and storyteller.joins_processes:
            log.warning("With accumulate, a contrastive loss takes its negatives from %d examples.", size)
        if settings.recompute:
            storyteller.recompute_activations()

    def step(self, learn: Callable[[Descend], Figures], rate: float) -> Figures | None:
        """Returns the figures of `learn`, or nothing if it diverged."""
        self.optimizer.zero_grad()
        figures = learn(self._descend)
        self._runtime.processes.sum_gradients(self._weights)
        norm = torch.nn.utils.clip_grad_norm_(self._weights, self._settings.clip_norm or math.inf)
        if not math.isfinite(figures["loss"] + float(norm)):
            return None
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        return figures

    def _descend(self, loss: Loss, examples: Sequence[Example], share: float) -> float:
        earlier = [weight.grad for weight in self._weights]
        self.optimizer.zero_grad()
        slices = chunked(examples, math.ceil(len(examples) / self._settings.accumulate))
        own = [result for some in slices for result in self._backward(loss, some)]
        results = [result for each in self._runtime.processes.gather(own) for result in each]
        total = sum(summed for summed, _ in results)
        count = sum(size for _, size in results)
        for weight, before in zip(self._weights, earlier, strict=True):
            if weight.grad is not None:
                weight.grad /= count / share  # only now known for the whole batch
            if before is not None:
                weight.grad = before if weight.grad is None else weight.grad.add_(before)
        return total / count

    def _backward(self, loss: Loss, examples: Sequence[Example]) -> list[tuple[float, int]]:
        model = self._storyteller
        processes = self._runtime.processes
        results = []
        own = processes.share(examples)
        if (
            len(examples) >= processes.size
        ):  # otherwise a joint loss would wait for a process that has nothing
            model.processes = processes
        elif model.joins_processes:
            own = examples if processes.is_main else []
        for part in model.parts(own) if own else []:
            with self._runtime.autocast():
                summed, size = loss(model, part)
            summed.backward()
            results.append((summed.item(), size))
        model.processes = SINGLE_PROCESS
        return results
