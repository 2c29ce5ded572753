"""Telling every story of a data set with any writer, so that a kill loses one batch at most."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from more_itertools import chunked

from taleframe.album.decode import read_photo
from taleframe.corpus import warn_of_unreadable
from taleframe.corpus.outputs import challenge_file
from taleframe.corpus.stories_file import line_of
from taleframe.errors import PhotoError, TaleframeError, one_of
from taleframe.files import append_line, digest, exclusive, read_journal, write_atomically, write_journal
from taleframe.progress import log, progress
from taleframe.runtime.processes import SINGLE_PROCESS, Processes
from taleframe.story import Photo, Story, Voice
from taleframe.version import __version__
from taleframe.writers.base import DEFAULT_VOICE, Request, Writer, require_answer

Record = dict[str, Any]  # a told story's line in the journal


def voice_for(writer: Writer, story: Story, voice: str | None = None) -> str:
    """Return `voice`, else the story's own, else the default. It is empty if the writer has no choice."""
    if "voice" not in writer.options:
        return ""
    try:
        return one_of("voice", voice or story.voice or DEFAULT_VOICE, get_args(Voice))
    except TaleframeError as error:
        raise TaleframeError(f"Story {story.id}: {error}") from None


def generate(
    writer: Writer,
    stories: Sequence[Story],
    out: Path,
    *,
    name: str,
    format: str = "jsonl",
    voice: str | None = None,
    decoding: Mapping[str, object],
    seed: int,
    captions: bool,
    batch_size: int,
    processes: Processes = SINGLE_PROCESS,
) -> list[Story]:
    """Tell the stories into `out`, which appears only when it is whole. Until then they wait in a journal."""
    requests = [
        Request(
            photos=tuple(map(Photo, story.photos)),
            id=story.id,
            title=story.title,
            description=story.description,
            voice=voice_for(writer, story, voice),
            # From the id, so that a story is the same in any batch and any subset.
            seed=int(digest([seed, story.id]), 16) if "seed" in writer.options else 0,
            decoding=decoding,
            captions=tuple(each[0] for each in story.captions) if captions else (),
        )
        for story in stories
    ]
    processes.require_alike(lambda: [story.id for story in stories], "data set")
    journal = out.with_name(out.name + ".partial")
    with processes.if_main(exclusive(out)):
        writer.load()
        source = "captions" if captions else "photos"
        made_with = {
            "version": __version__,
            "model": name,
            "from": source,
            "seed": seed,
            **writer.settings(decoding),
        }
        keys = {request.id: _key(request, made_with) for request in requests} if processes.is_main else {}
        done = processes.gather(_resume(journal, keys) if processes.is_main else {})[0]
        waiting = [request for request in requests if request.id not in done]
        errors = []
        with progress("Telling stories", len(requests), len(done)) as advance:
            for request, result in _tell_all(writer, name, waiting, batch_size, processes):
                advance()
                if isinstance(result, PhotoError):
                    errors.append(result)
                    continue
                done[request.id] = result
                if processes.is_main:
                    append_line(journal, result | {"key": keys[request.id]})
        if not done:
            raise TaleframeError("Every story has an unreadable photo. `taleframe check` lists them.")
        warn_of_unreadable(len(errors), errors)
        told = [
            _as_told(story, request, done[story.id], made_with)
            for story, request in zip(stories, requests, strict=True)
            if story.id in done
        ]
        if processes.is_main:
            if format == "challenge":
                write_atomically(out, challenge_file(told, f"Taleframe {name}", made_with))
            else:
                write_atomically(out, "".join(line_of(story, out.parent) for story in told))
            journal.unlink()
    return told


def _tell_all(
    writer: Writer, name: str, requests: Sequence[Request], batch_size: int, processes: Processes
) -> Iterator[tuple[Request, Record | PhotoError]]:
    """Yield every process's results as they come. Each process tells one batch of a round."""
    for some in chunked(requests, batch_size * processes.size):
        own = _tell_batch(writer, name, processes.share(some))
        while results := list(filter(None, processes.gather(next(own, None)))):
            yield from results


def _tell_batch(
    writer: Writer, name: str, requests: Sequence[Request]
) -> Iterator[tuple[Request, Record | PhotoError]]:
    """Yield each request with its story's record, or with the error of an unreadable photo."""
    photos = dict[Path, Photo]()
    errors = dict[Path, PhotoError]()
    for path in dict.fromkeys(p.path for request in requests if not request.captions for p in request.photos):
        try:
            photos[path] = read_photo(path)
        except PhotoError as error:
            errors[path] = error
    errors |= {error.path: error for error in writer.prepare(list(photos.values()))}
    readable = []
    for request in requests:
        if failed := [errors[photo.path] for photo in request.photos if photo.path in errors]:
            yield request, failed[0]
        else:
            readable.append(replace(request, photos=tuple(photos.get(p.path, p) for p in request.photos)))
    for request, story in zip(readable, writer.write_batch(readable) if readable else (), strict=True):
        require_answer(name, request, story)
        settings = writer.settings(request.decoding)  # now, since a device may have failed on the way
        yield request, {"sentences": story.sentences, "topic": story.topic, "settings": settings}


def _as_told(story: Story, request: Request, record: Record, made_with: Mapping[str, object]) -> Story:
    return replace(
        story,
        sentences=record["sentences"],
        topic=record["topic"],
        voice=request.voice,
        text="",
        anonymised=(),
        extra={**story.extra, "made_with": {**made_with, **record["settings"]}},
    )


def _key(request: Request, made_with: Mapping[str, object]) -> str:
    """Return a digest of all that a story depends on. A photo counts by its size and time of change."""
    files = [] if request.captions else [photo.path.stat() for photo in request.photos]
    photos = request.captions or [(file.st_size, file.st_mtime_ns) for file in files]
    return digest([made_with, request.id, request.title, request.description, request.voice, photos])


def _resume(journal: Path, keys: Mapping[str, str]) -> dict[str, Record]:
    """Return by id the journal's stories that still have these keys."""
    records = [record for record in read_journal(journal) if isinstance(record, dict)]
    write_journal(journal, records)  # without the torn last line that a kill may leave
    by_key = {record.get("key"): record for record in records}
    done = {story_id: by_key[key] for story_id, key in keys.items() if key in by_key}
    if done:
        log.info("Carrying on: %d of %d stories are already told.", len(done), len(keys))
    return done
