"""The rating page's routes. Nothing that they send a rater names a system or a sequence."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from pydantic import AfterValidator, Field, StrictInt

from taleframe.errors import TaleframeError
from taleframe.progress import log
from taleframe.render.html import fill
from taleframe.settings import Settings
from taleframe.study import folder as layout
from taleframe.study.flags import flags
from taleframe.study.folder import Study, photo_path
from taleframe.study.ratings import FINISHED, REPLACED
from taleframe.study.store import Rater, Store, StoreError
from taleframe.study.texts import SCALES, read_texts
from taleframe.text import one_line
from taleframe.web import server
from taleframe.web.guard import refusal

Json = dict[str, Any]
Id = Annotated[str, Field(max_length=200), AfterValidator(one_line)]

_SECONDS_A_STORY = 35  # the paper's raters took about 20 minutes for 35
_OWN_STYLES = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
}


class Visit(Settings):
    participant: Id = Field(min_length=1)
    session: Id = ""
    consent: bool = False


class Answer(Settings):
    key: Id
    step: StrictInt
    scores: dict[str, Annotated[StrictInt, Field(ge=1, le=5)]]


@contextmanager
def opened(folder: Path, hosts: server.AllowedHosts, patience: float) -> Iterator[FastAPI]:
    study = Study.open(folder)
    app = server.application("rate.html", hosts, study.token, "/progress", {})

    @app.exception_handler(StoreError)
    async def unwritten(_: Request, error: StoreError) -> Response:
        log.error("%s", error)
        return refusal(503, "The study cannot save at the moment. Please wait.")

    with Store(folder, study) as store:
        app.include_router(_routes(folder, study, store, patience))
        yield app


def _routes(folder: Path, study: Study, store: Store, patience: float) -> APIRouter:
    """Make the routes. All are quick and `async`, which keeps the store to one thread."""
    routes = APIRouter()
    texts = read_texts(folder / layout.TEXTS).model_dump()
    figures = {"{stories}": len(study.lists[0]), "{minutes}": math.ceil(store.steps * _SECONDS_A_STORY / 60)}
    for mark, figure in figures.items():
        texts = {k: v.replace(mark, str(figure)) if isinstance(v, str) else v for k, v in texts.items()}
    photos = {n for each in study.sequences for n in each.photos} | {
        n for p in study.practice for n in p.photos
    }
    if lacking := [number for number in photos if not photo_path(folder, number).is_file()]:
        raise TaleframeError(f"{photo_path(folder, lacking[0])} is missing. Copy the whole study folder.")

    @routes.get("/api/texts")
    async def show_texts() -> Json:
        return texts

    @routes.post("/api/visit")
    async def visit(asked: Visit) -> Json:
        """Return what this rater should see next. Nothing is stored before consent."""
        if not asked.consent and not store.known(asked.participant):
            return {"page": "full" if store.free_list(patience) is None else "consent"}
        rater = store.join(asked.participant, asked.session, patience)
        return _next_page(study, store, rater) if rater else {"page": "full"}

    @routes.post("/api/rate")
    async def rate(answer: Answer) -> Json:
        if answer.scores.keys() != set(SCALES):
            raise TaleframeError(f"Give a score for each of {', '.join(SCALES)}.")
        if not (rater := store.rate(answer.key, answer.step, answer.scores)):
            raise HTTPException(404, "This study does not know you. Reload the page.")
        return _next_page(study, store, rater)

    @routes.get("/photos/{number}.jpg")
    async def photo(number: int) -> Response:
        if number not in photos:
            raise HTTPException(404, "There is no such photo.")
        return FileResponse(photo_path(folder, number))

    @routes.get("/progress")
    async def progress() -> Response:
        return HTMLResponse(_progress(study, store), headers=_OWN_STYLES)

    @routes.post("/progress/release/{number}")
    async def release(number: Annotated[int, Field(ge=1, lt=2**31)]) -> Response:
        store.release(number)
        return RedirectResponse("/progress", 303)

    return routes


def _next_page(study: Study, store: Store, rater: Rater) -> Json:
    if (status := store.status(rater)) in (FINISHED, REPLACED):
        return {"page": status, "code": study.code if status == FINISHED else ""}
    page = {"page": "story", "key": rater.key, "step": rater.done}
    if (place := rater.done - len(study.practice)) < 0:
        counts = {"practice": True, "number": rater.done + 1, "of": len(study.practice)}
        return page | counts | study.practice[rater.done].model_dump()
    sequence, system = (own := study.lists[rater.list])[place]
    shown = {"photos": study.sequences[sequence].photos, "story": study.sequences[sequence].stories[system]}
    return page | {"practice": False, "number": place + 1, "of": len(own), "note": ""} | shown


def _progress(study: Study, store: Store) -> str:
    raters = store.raters()
    ratings = store.ratings()
    each = len(study.lists[0])
    flagged = flags(ratings)
    rows = [
        (
            rater.pseudonym,
            rater.participant,
            rater.session,
            store.status(rater),
            f"{max(0, rater.done - len(study.practice))} of {each}",
            f"{(time.time() - rater.seen) / 60:,.0f} min ago",
            flagged.get(rater.pseudonym, ""),
        )
        for rater in raters
    ]
    return fill(
        "progress.html",
        rows=list(zip(raters, rows, strict=True)),
        finished=sum(store.status(rater) == FINISHED for rater in raters),
        places=len(study.lists),
        ratings=sum(rating.status != REPLACED for rating in ratings),
        wanted=each * len(study.lists),
        code=study.code,
    )
