"""The processes that `accelerate launch` starts, and how they share work. A single process needs no torch."""

import atexit
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from taleframe.errors import TaleframeError, first_line
from taleframe.files import digest
from taleframe.progress import log

Item = TypeVar("Item")
Result = TypeVar("Result")

_TIMEOUT = timedelta(hours=2)  # for another process, which may be downloading a model


@dataclass(frozen=True)
class Processes:
    """This process's place among those that run one command.

    Every process must call `map`, `gather`, `require_alike` and `wait` in the same order.
    """

    rank: int = 0
    size: int = 1
    is_local_main: bool = True  # the first on its machine

    @classmethod
    def launched(cls, device: str = "cpu") -> "Processes":
        """Connect to any other processes that a launcher started. Each computes on its `device`."""
        if os.environ.get("ACCELERATE_MIXED_PRECISION", "no") != "no":
            log.warning("The launcher's mixed precision is not used. Set `precision` to bfloat16.")
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        from accelerate import PartialState  # imports torch

        kind, _, index = device.partition(":")
        state = PartialState(cpu=kind != "cuda", timeout=_TIMEOUT)
        if state.device.type != kind or index not in ("", str(state.device.index or 0)):
            raise TaleframeError(
                f"This process was launched for {state.device}. Set `device` to cpu or cuda."
            )
        if kind == "cpu":  # a thread of gloo's that is still at work when Python exits aborts the process
            atexit.register(state.destroy_process_group)
        if not state.is_main_process:
            log.setLevel(logging.ERROR)  # the main process logs for all
        return cls(state.process_index, state.num_processes, state.is_local_main_process)

    @property
    def is_main(self) -> bool:
        """Whether this is the main process, the only one that writes results."""
        return self.rank == 0

    def if_main(self, context: AbstractContextManager[None]) -> AbstractContextManager[None]:
        """Return `context` in the main process, and one that does nothing in the others."""
        return context if self.is_main else nullcontext()

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """Return this process's part of `items`. The parts, in order of rank, make up the whole."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def map(self, work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]) -> list[Result]:
        """Run `work` on this process's share of `items`, and return all processes' results in order."""
        own = self.share(items)
        return [result for each in self.gather(work(own) if own else []) for result in each]

    def gather(self, value: Item) -> list[Item]:
        """Return every process's value, by rank. Values are pickled."""
        if self.size == 1:
            return [value]
        from accelerate.utils import gather_object

        with communicating():
            return list(gather_object([value]))

    def require_alike(self, describe: Callable[[], object], what: str) -> None:
        """Raise an error that names `what`, unless `describe` returns the same in every process."""
        if self.size > 1 and len(set(self.gather(digest(describe())))) > 1:
            raise TaleframeError(f"The machines do not see the same {what}. Put it on a shared disk.")

    def wait(self) -> None:
        """Block until every process has come here."""
        self.gather(None)


SINGLE_PROCESS = Processes()


@contextmanager
def communicating() -> Iterator[None]:
    """Turn the failure of an exchange between processes into an error of one line."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise TaleframeError(
            f"Lost touch with another process ({first_line(error):.100}). The same command carries on."
        ) from None
