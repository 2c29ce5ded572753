"""The processes that `accelerate launch` starts, and how they share work. It also serves a single process."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from taleframe.errors import TaleframeError, first_line
from taleframe.files import digest
from taleframe.progress import log

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE = timedelta(hours=2)  # for another process, which may be downloading a model


@dataclass(frozen=True)
class Processes:
    """Every process must make the same calls in the same order, but for `share` and `if_main`."""

    rank: int = 0
    size: int = 1
    is_local_main: bool = True

    @classmethod
    def launched(cls, device: torch.device) -> "Processes":
        if os.environ.get("ACCELERATE_MIXED_PRECISION", "no") != "no":
            log.warning("The launcher's mixed precision is not used. Give taleframe --precision bfloat16.")
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        from accelerate import PartialState  # slow to import

        state = PartialState(cpu=device.type != "cuda", timeout=_PATIENCE)
        if (state.device.type, state.device.index or 0) != (device.type, device.index or 0):
            raise TaleframeError(f"This process was launched for {state.device}. Give --device cpu or cuda.")
        if not state.is_main_process:
            log.setLevel(logging.ERROR)  # the leader says the rest for all
        return cls(state.process_index, state.num_processes, state.is_local_main_process)

    @property
    def is_main(self) -> bool:
        """The leader alone writes results."""
        return self.rank == 0

    def if_main(self, context: AbstractContextManager[None]) -> AbstractContextManager[None]:
        return context if self.is_main else nullcontext()

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's items. The shares, in order of rank, make up the whole."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def map(self, work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]) -> list[Result]:
        """Each works on its share, and all get every result. Results are pickled."""
        own = self.share(items)
        return [result for each in self.gather(work(own) if own else []) for result in each]

    def gather(self, value: Item) -> list[Item]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            with _together():
                distributed.all_gather_object(values, value)
        return values

    def require_alike(self, describe: Callable[[], object], what: str) -> None:
        if self.size > 1 and len(set(self.gather(digest(describe())))) > 1:
            raise TaleframeError(f"The machines do not see the same {what}. Put it on a shared disk.")

    def wait(self) -> None:
        self.gather(None)

    def sum(self, tensor: Tensor) -> Tensor:
        """Differentiable: each process's tensor gets the gradients of all their losses."""
        summed: Tensor = _Sum.apply(tensor) if self.size > 1 else tensor  # type: ignore[no-untyped-call]
        return summed

    def stack(self, rows: Tensor) -> Tensor:
        """Every process's rows, by rank, and as differentiable as `sum`."""
        counts = self.gather(len(rows))
        margins = (0, 0, sum(counts[: self.rank]), sum(counts[self.rank + 1 :]))
        return self.sum(torch.nn.functional.pad(rows, margins))

    @torch.no_grad()
    def follow_leader(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            tensor.copy_(self.sum(tensor * self.is_main))

    def sum_gradients(self, weights: Sequence[Tensor]) -> None:
        """A weight that no process has a gradient for keeps none, so the optimiser leaves it alone."""
        if self.size == 1:
            return
        have = zip(*self.gather([weight.grad is not None for weight in weights]), strict=True)
        used = [weight for weight, each in zip(weights, have, strict=True) if any(each)]
        own = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in used]
        summed = self.sum(torch.cat([gradient.flatten() for gradient in own]))
        for weight, gradient in zip(used, summed.split([weight.numel() for weight in used]), strict=True):
            weight.grad = gradient.view_as(weight)


SINGLE_PROCESS = Processes()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        with _together():
            distributed.all_reduce(summed)
        return summed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise TaleframeError(
            f"Lost touch with another process ({first_line(error):.100}). The same command carries on."
        ) from None
