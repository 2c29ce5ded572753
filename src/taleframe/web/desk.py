"""The one thread that runs the models: stories in turn and, between them, photos that stories will need."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import HTTPException

from taleframe.decoding.settings import Decoding
from taleframe.errors import PhotoError, TaleframeError, first_line
from taleframe.progress import log
from taleframe.story import Story
from taleframe.storytellers.teller import Teller

MAX_QUEUE = 8
_KEPT_TICKETS = 500
_MOST_EARLY = 200
_OVER = ("done", "failed", "cancelled")


@dataclass(eq=False)
class Ticket:
    model: str
    story: Story  # its sentences are those to keep, and at last all
    decoding: Decoding
    seed: int
    avoid: Sequence[str]
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    state: str = "queued"  # then loading, looking, writing, and one of _OVER
    looked: int = 0
    passages: Sequence[str] = ()
    error: str = ""
    cancelled: bool = False


class _Cancelled(Exception):
    pass


class Desk:
    def __init__(self, teller: Callable[[str], Teller]) -> None:
        """`teller` gives a model by name, and loads each only once."""
        self._teller = teller
        self._change = threading.Condition()
        self._closed = False
        self._tickets = dict[str, Ticket]()
        self._queue = deque[Ticket]()
        self._early = deque[tuple[str, Path]](maxlen=_MOST_EARLY)
        self._ready = deque[tuple[str, Path]](maxlen=_MOST_EARLY)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify()
        self._thread.join(5)  # a download is not waited for

    def submit(self, ticket: Ticket) -> None:
        with self._change:
            if len(self._queue) >= MAX_QUEUE:
                message = f"{MAX_QUEUE} stories are waiting already. Try again in a minute."
                raise HTTPException(429, message, {"Retry-After": "30"})
            self._tickets[ticket.id] = ticket
            over = [key for key, each in self._tickets.items() if each.state in _OVER]
            for key in over[:-_KEPT_TICKETS]:
                del self._tickets[key]
            self._queue.append(ticket)
            self._change.notify()

    def prepare(self, model: str, photos: Sequence[Path]) -> list[bool]:
        """Have these encoded when no story waits. Returns which are."""
        with self._change:
            wanted = [(model, photo) for photo in photos]
            self._early += [each for each in wanted if each not in self._early and each not in self._ready]
            self._change.notify()
            return [each in self._ready for each in wanted]

    def find(self, key: str) -> Ticket:
        if not (ticket := self._tickets.get(key)):
            raise HTTPException(404, "The server no longer has this story. Tell it again.")
        return ticket

    def ahead_of(self, ticket: Ticket) -> int:
        with self._change:
            return self._queue.index(ticket) if ticket in self._queue else 0

    def cancel(self, ticket: Ticket) -> None:
        with self._change:
            ticket.cancelled = True
            if ticket in self._queue:
                self._queue.remove(ticket)
                ticket.state = "cancelled"

    def _work(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._closed or self._queue or self._early)
                if self._closed:
                    return
                work = self._queue.popleft() if self._queue else self._early[0]
            if isinstance(work, Ticket):
                self._serve(work)
            else:
                self._encode(*work)

    def _encode(self, model: str, photo: Path) -> None:
        try:
            self._teller(model).look([photo])
            ready = True
        except Exception:  # the story that needs it will fail in the same way, and say why
            log.debug("Could not prepare a photo.", exc_info=True)
            ready = False
        with self._change:
            self._ready += [(model, photo)] * ready
            # After a failure the model's other photos go too, or each would try to load it again.
            for each in [e for e in self._early if e == (model, photo) or (not ready and e[0] == model)]:
                self._early.remove(each)

    def _serve(self, ticket: Ticket) -> None:
        try:
            self._tell(ticket)
        except _Cancelled:
            ticket.state = "cancelled"
        except PhotoError:
            ticket.error = "A photo is no longer on the server. Add it again."
            ticket.state = "failed"
        except Exception as error:  # a model can fail in any way, and the next story must still be told
            known = isinstance(error, TaleframeError)
            log.error("A story failed: %s", error, exc_info=not known)
            ticket.error = str(error) if known else f"The storyteller failed: {first_line(error)}."
            ticket.state = "failed"

    def _tell(self, ticket: Ticket) -> None:
        def reach(state: str) -> None:
            if ticket.cancelled or self._closed:
                raise _Cancelled
            ticket.state = state

        def watch(passages: list[str]) -> None:
            reach("writing")
            ticket.passages = passages

        reach("loading")
        teller = self._teller(ticket.model)
        for photo in ticket.story.photos:
            reach("looking")
            teller.look([photo])
            ticket.looked += 1
        reach("writing")
        ticket.story = teller.tell(ticket.story, ticket.decoding, ticket.seed, ticket.avoid, watch)
        ticket.passages = ticket.story.sentences
        ticket.state = "done"
