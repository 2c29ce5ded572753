"""A trained storyteller at work: from photos to a story."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from taleframe.decoding.loop import decode
from taleframe.decoding.settings import Decoding
from taleframe.encoders.runtime import Runtime
from taleframe.encoders.store import FeatureStore
from taleframe.errors import TaleframeError, one_of
from taleframe.progress import Advance, progress
from taleframe.story import Story
from taleframe.storytellers import storyteller_class
from taleframe.storytellers.base import Brief, Storyteller, View
from taleframe.storytellers.folder import ModelFolder
from taleframe.text import reading_form


@dataclass(frozen=True)
class Job:
    story: Story  # its title and voice steer the telling
    views: tuple[View, ...]
    seed: int


def decoding_for(folder: ModelFolder, decoder: str | None, changes: Mapping[str, object]) -> Decoding:
    """The model's own defaults, with the user's changes."""
    values = folder.decoding.model_dump() | dict(changes) | ({"decoder": decoder} if decoder else {})
    return Decoding.parse(values, "Decoding")


def voiced(folder: ModelFolder, story: Story, voice: str | None) -> Story:
    """The story in the voice that is asked for, else in its own, else in the storyteller's usual one."""
    if not (voices := storyteller_class(folder.kind).voices):
        if voice:
            raise TaleframeError(f"The {folder.kind} storyteller has no choice of voice. Leave out --voice.")
        return replace(story, voice="")
    try:
        return replace(story, voice=one_of("voice", voice or story.voice or voices[0], voices))
    except TaleframeError as error:
        raise error if voice else TaleframeError(f"Story {story.id}: {error}") from None


class Teller:
    def __init__(self, folder: ModelFolder, runtime: Runtime, base: Path | None) -> None:
        self.folder, self.runtime = folder, runtime
        kind = storyteller_class(folder.kind)
        self.storyteller: Storyteller = kind.restore(folder.config, folder.weights(), runtime, base).eval()

    def tell(self, story: Story, decoding: Decoding, seed: int) -> Story:
        # In memory, so that nothing of a person's photos is left in a cache.
        with self.storyteller.using(FeatureStore(self.storyteller.encoder, None)) as store:
            features, errors = store.fill(story.photos)
            if errors:
                raise errors[0]
            job = Job(story, tuple(features[photo] for photo in story.photos), seed)
            with progress("Writing", len(story.photos)) as advance:
                told = self.tell_batch([job], decoding, advance)[0]
        # A model that learnt VIST as it stands writes its placeholders, which only a score should see.
        plain = (reading_form(text, was_cased=True) if "[" in text else text for text in told.sentences)
        return replace(told, sentences=tuple(plain))

    def tell_batch(self, jobs: Sequence[Job], decoding: Decoding, advance: Advance) -> list[Story]:
        storyteller = self.storyteller
        headings = [storyteller.heading(job.story) for job in jobs]
        untitled = {at: Brief(job.views) for at, job in enumerate(jobs) if not headings[at]}
        named = storyteller.topics(list(untitled.values())) if untitled else []
        topics = dict(zip(untitled, named, strict=True))
        briefs = [
            Brief(job.views, topics.get(at, headings[at]), job.story.voice, at not in topics)
            for at, job in enumerate(jobs)
        ]
        lengths, seeds = [len(job.views) for job in jobs], [job.seed % 2**63 for job in jobs]
        passages: list[list[str]] = [[] for _ in jobs]
        stepper, filters = storyteller.stepper(briefs), storyteller.filters(briefs)
        for at, tokens in decode(stepper, storyteller.vocabulary, decoding, lengths, seeds, filters):
            passages[at].append(storyteller.text(tokens))
            advance()
        return [
            replace(
                job.story, sentences=tuple(passages[at]), topic=topics.get(at, ""), text="", anonymised=()
            )
            for at, job in enumerate(jobs)
        ]
