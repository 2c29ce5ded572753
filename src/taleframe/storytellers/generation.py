"""Telling every story of a data set, in batches, so that a kill loses one batch at most."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from more_itertools import chunked

from taleframe import corpus
from taleframe.corpus.outputs import challenge_file
from taleframe.corpus.stories_file import line_of
from taleframe.decoding.settings import Decoding
from taleframe.encoders.store import FeatureStore
from taleframe.encoders.views import from_captions, from_photos
from taleframe.errors import TaleframeError
from taleframe.files import append_line, digest, exclusive, read_journal, write_atomically, write_journal
from taleframe.progress import log, progress
from taleframe.story import Story, has_captions, has_photos
from taleframe.storytellers.teller import Job, Teller
from taleframe.version import __version__


def stories_to_tell(data: Path, split: str | None, captions: bool, limit: int | None) -> list[Story]:
    """Every row of a stories file. VIST has several stories for a sequence, so there only the first."""
    _, stories = corpus.read_split(data, split)
    if data.is_dir():
        first: dict[tuple[Path, ...], Story] = {}
        stories = [story for story in stories if first.setdefault(story.photos, story) is story]
    needed, complete = ("a caption", has_captions) if captions else ("a file", has_photos)
    lacking = [story for story in stories if not complete(story)]
    if len(lacking) == len(stories):
        remedy = (
            "`taleframe check` shows what is missing" if captions else "Check the paths, or use --captions"
        )
        raise TaleframeError(f"No story in {data} has {needed} for each of its photos. {remedy}.")
    if lacking:
        log.warning(
            "Left out %s of %s stories, such as %s, which lack %s for a photo. See `taleframe check`.",
            *(f"{len(lacking):,}", f"{len(stories):,}", lacking[0].id, needed),
        )
    return [story for story in stories if complete(story)][:limit]


def generate(
    teller: Teller,
    stories: Sequence[Story],
    out: Path,
    decoding: Decoding,
    *,
    format: str,
    model: str,
    seed: int,
    captions: bool,
    batch_size: int,
    features: Path | None,
) -> list[Story]:
    """Finished batches wait in `<out>.partial`, and `out` appears only when it is whole."""
    made_with = {
        "version": __version__,
        "model": Path(model).name if Path(model).exists() else model,
        "weights": teller.folder.fingerprint(),
        "from": "captions" if captions else "photos",
        "seed": seed,
        "device": teller.runtime.device.type,
        "precision": teller.runtime.precision,
        "decoding": decoding.model_dump(),
    }
    storyteller = teller.storyteller
    processes = teller.runtime.processes
    processes.require_alike(lambda: [story.id for story in stories], "data set")
    if captions and not storyteller.reads_captions:
        raise TaleframeError(f"{storyteller.encoder.name} reads no captions. Tell from photos.")
    with (
        processes.if_main(exclusive(out)),
        storyteller.using(FeatureStore.on_disk(storyteller.encoder, features)) as store,
    ):
        with store.sharing(processes):
            seen = from_captions(stories) if captions else from_photos(stories, store)
        if not seen:
            raise TaleframeError("Every story has an unreadable photo. `taleframe check` lists them.")
        # A story's seed comes from its id, so it is the same in any batch and any subset.
        jobs = [Job(story, views, int(digest([seed, story.id]), 16)) for story, views in seen]
        keys = [
            digest([made_with, job.story.id, storyteller.heading(job.story), job.story.voice, job.views])
            for job in jobs
        ]
        journal = out.with_name(out.name + ".partial")
        done = processes.gather(_resume(journal, keys) if processes.is_main else {})[0]
        waiting = [(key, job) for key, job in zip(keys, jobs, strict=True) if key not in done]
        for record in _tell(teller, waiting, decoding, batch_size):
            done[record["key"]] = record
            if processes.is_main:
                append_line(journal, record)
        told = [
            replace(
                job.story,
                sentences=tuple(done[key]["sentences"]),
                topic=done[key]["topic"],
                text="",
                anonymised=(),
                extra={**job.story.extra, "made_with": made_with},
            )
            for key, job in zip(keys, jobs, strict=True)
        ]
        if not processes.is_main:
            return told
        if format == "challenge":
            write_atomically(out, challenge_file(told, f"Taleframe {made_with['model']}", made_with))
        else:
            write_atomically(out, "".join(line_of(story, out.parent) for story in told))
        journal.unlink()
    return told


def _tell(
    teller: Teller, waiting: Sequence[tuple[str, Job]], decoding: Decoding, batch_size: int
) -> Iterator[dict[str, Any]]:
    """The journal's records. Each process tells one batch of a round."""
    processes = teller.runtime.processes

    def tell(jobs: Sequence[Job]) -> list[dict[str, Any]]:
        told = teller.tell_batch(jobs, decoding, advance)
        return [{"sentences": story.sentences, "topic": story.topic} for story in told]

    rounds = [dict(some) for some in chunked(waiting, batch_size * processes.size)]
    own = (job for some in rounds for job in processes.share(list(some.values())))
    with progress("Telling passages", sum(len(job.views) for job in own)) as advance:
        for some in rounds:
            for key, told in zip(some, processes.map(tell, list(some.values())), strict=True):
                yield {"key": key, **told}


def _resume(journal: Path, keys: Sequence[str]) -> dict[str, Any]:
    """Stories already told. A key covers the model, the settings and the photos, so none is stale."""
    records = [record for record in read_journal(journal) if isinstance(record, dict)]
    write_journal(journal, records)  # without the torn last line that a kill may leave
    done = {record.get("key", ""): record for record in records}
    if count := len(done.keys() & keys):
        log.info("Carrying on: %d of %d stories are already told.", count, len(keys))
    return done
