"""Telling every story of a data set, in batches, so that a kill loses one batch at most."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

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
    if captions and not storyteller.reads_captions:
        raise TaleframeError(f"{storyteller.encoder.name} reads no captions. Tell from photos.")
    with exclusive(out), storyteller.using(FeatureStore.on_disk(storyteller.encoder, features)) as store:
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
        done = _resume(journal, keys)
        waiting = [(key, job) for key, job in zip(keys, jobs, strict=True) if key not in done]
        with progress("Telling passages", sum(len(job.views) for _, job in waiting)) as advance:
            for start in range(0, len(waiting), batch_size):
                batch = dict(waiting[start : start + batch_size])
                for key, story in zip(
                    batch, teller.tell_batch(list(batch.values()), decoding, advance), strict=True
                ):
                    done[key] = {"key": key, "sentences": story.sentences, "topic": story.topic}
                    append_line(journal, done[key])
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
        if format == "challenge":
            write_atomically(out, challenge_file(told, f"Taleframe {made_with['model']}", made_with))
        else:
            write_atomically(out, "".join(line_of(story, out.parent) for story in told))
        journal.unlink()
    return told


def _resume(journal: Path, keys: Sequence[str]) -> dict[str, Any]:
    """Stories already told. A key covers the model, the settings and the photos, so none is stale."""
    records = [record for record in read_journal(journal) if isinstance(record, dict)]
    write_journal(journal, records)  # without the torn last line that a kill may leave
    done = {record.get("key", ""): record for record in records}
    if count := len(done.keys() & keys):
        log.info("Carrying on: %d of %d stories are already told.", count, len(keys))
    return done
