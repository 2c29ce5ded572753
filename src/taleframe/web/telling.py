"""The storytelling page's HTTP API."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse, Response
from starlette.requests import ClientDisconnect

from taleframe.album.gather import ALL_UP_TO, SUFFIXES, USUAL_COUNT, is_clutter
from taleframe.api.arguments import load_teller, model_folder
from taleframe.errors import TaleframeError
from taleframe.files import StrPath, digest
from taleframe.render.stories import FORMATS
from taleframe.story import Story
from taleframe.storytellers import storyteller_class
from taleframe.storytellers.folder import ModelFolder
from taleframe.storytellers.teller import decoding_for, voiced
from taleframe.web import requests, server
from taleframe.web.desk import MAX_QUEUE, Desk, Ticket
from taleframe.web.library import MAX_HELD, Library, Upload, arrange, label

Json = dict[str, Any]

_MEDIA = {"html": "text/html", "md": "text/markdown", "json": "application/jsonl", "text": "text/plain"}


@contextmanager
def opened(
    models: Sequence[StrPath],
    hosts: server.AllowedHosts,
    token: str,
    device: str,
    precision: str,
    base: StrPath | None,
) -> Iterator[FastAPI]:
    folders = {Path(os.path.abspath(model)).name: model_folder(model) for model in models}  # noqa: PTH100
    if not folders or len(folders) < len(models):
        raise TaleframeError("Name one model or more, and no two whose folders have the same name.")
    first = next(iter(folders))
    teller = cache(
        lambda name: load_teller(folders[name], device, precision, base if name == first else None)
    )
    teller(first)
    app = server.application("tell.html", hosts, token, "/", {"/api/photos": requests.MAX_PHOTO_BYTES})
    with tempfile.TemporaryDirectory(prefix="taleframe-") as scratch, closing(Desk(teller)) as desk:
        library = Library(Path(scratch))
        app.include_router(_photo_routes(library), prefix="/api")
        app.include_router(_story_routes(library, desk, folders), prefix="/api")
        yield app


def _photo_routes(library: Library) -> APIRouter:
    routes = APIRouter()
    arriving = set[str]()

    @routes.post("/photos")
    async def add(request: Request, name: requests.Name = "") -> Response:
        if is_clutter(named := label(name)):
            return Response(status_code=204)
        library.require_room()
        if len(arriving) >= requests.MAX_UPLOADS_AT_ONCE:
            raise HTTPException(429, "Too many photos are arriving at once. Try again.", {"Retry-After": "1"})
        with tempfile.TemporaryDirectory(dir=library.folder) as own:
            arriving.add(own)
            try:
                with (original := Path(own, "original")).open("wb") as file:
                    async for chunk in request.stream():
                        file.write(chunk)
                return JSONResponse(_described(await run_in_threadpool(library.add, original, named)), 201)
            except ClientDisconnect:
                return Response(status_code=400)
            finally:
                arriving.remove(own)

    @routes.get("/photos/{key}")
    def show(key: str) -> Response:
        return FileResponse(library.get(key).file)

    @routes.post("/arrange")
    def order(asked: requests.Arrange) -> Json:
        uploads, rule = arrange(list(map(library.get, asked.photos)), asked.order, asked.count)
        return {"photos": list(map(_described, uploads)), "order": rule}

    @routes.post("/forget", status_code=204)
    def forget(asked: requests.Photos) -> None:
        library.forget(asked.photos)

    @routes.post("/export")
    def export(asked: requests.Export) -> Response:
        # Only the page holds the photos. The other formats link to them by the names that they came under.
        nowhere = library.folder / "named"
        plates = asked.photos
        photos = [
            library.get(p.id).file if asked.format == "html" else nowhere / label(p.name) for p in plates
        ]
        story = Story(
            # Its own, so that rows can be joined in one file.
            id=digest([(plate.name, plate.passage) for plate in plates]),
            photos=tuple(photos),
            sentences=tuple(plate.passage for plate in plates),
            **asked.model_dump(include={"title", "topic", "voice"}),
        )
        written = FORMATS[asked.format](story, nowhere)
        return Response(
            written, headers={"Content-Disposition": "attachment"}, media_type=_MEDIA[asked.format]
        )

    return routes


def _story_routes(library: Library, desk: Desk, folders: Mapping[str, ModelFolder]) -> APIRouter:
    routes = APIRouter()
    offered = [{"name": name, "voices": storyteller_class(own.kind).voices} for name, own in folders.items()]

    def chosen(asked: requests.Prepare) -> tuple[str, tuple[Path, ...]]:
        if (name := asked.model or next(iter(folders))) not in folders:
            raise TaleframeError(f"This server has no such model. Choose one of: {', '.join(folders)}.")
        return name, tuple(library.get(key).file for key in asked.photos)

    def standing(ticket: Ticket) -> Json:
        state, passages = ticket.state, ticket.passages  # in this order: they are whole before it says so
        return {
            "id": ticket.id,
            "state": state,
            "ahead": desk.ahead_of(ticket),
            "looked": ticket.looked,
            "passages": passages,
            "writing": state != "done" and len(passages) > len(ticket.story.sentences),
            "topic": ticket.story.topic,
            "error": ticket.error,
        }

    @routes.get("/about")
    async def about() -> Json:
        limits = {
            "photo_bytes": requests.MAX_PHOTO_BYTES,
            "story_photos": requests.MAX_STORY_PHOTOS,
            "held_photos": MAX_HELD,
            "queue": MAX_QUEUE,
        }
        folder = {"suffixes": sorted(SUFFIXES), "all_up_to": ALL_UP_TO, "usual_count": USUAL_COUNT}
        return {"models": offered, "limits": limits, "folders": folder}

    @routes.post("/prepare")
    async def prepare(asked: requests.Prepare) -> Json:
        return {"ready": desk.prepare(*chosen(asked))}

    @routes.post("/stories", status_code=202)
    async def tell(asked: requests.Tell) -> Json:
        name, photos = chosen(asked)
        if len(asked.keep) > len(photos):
            raise TaleframeError("There are more passages to keep than photos. Keep fewer.")
        story = Story(id="story", photos=photos, title=asked.title, topic=asked.topic)
        story = voiced(folders[name], replace(story, sentences=tuple(asked.keep)), asked.voice)
        decoding = decoding_for(folders[name], asked.decoder, {})
        desk.submit(ticket := Ticket(name, story, decoding, asked.seed, asked.avoid, passages=asked.keep))
        return standing(ticket)

    @routes.get("/stories/{key}")
    async def follow(key: str) -> Json:
        return standing(desk.find(key))

    @routes.delete("/stories/{key}")
    async def cancel(key: str) -> Json:
        desk.cancel(ticket := desk.find(key))
        return standing(ticket)

    return routes


def _described(upload: Upload) -> Json:
    return {"id": upload.id, "name": str(upload.name)}
