"""A trained storyteller at work: from photos to a story."""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from taleframe.decoding.filters import Filter, OtherThan
from taleframe.decoding.loop import decode
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import Hypothesis, Row
from taleframe.encoders.store import FeatureStore
from taleframe.errors import TaleframeError, one_of
from taleframe.progress import Advance, progress
from taleframe.runtime.devices import Runtime
from taleframe.story import Story
from taleframe.storytellers import storyteller_class
from taleframe.storytellers.base import Prompt, Storyteller, View
from taleframe.storytellers.folder import ModelFolder
from taleframe.text import reading_form

_REMEMBERED = 600  # vectors of photos and texts: 70 MB for vlm

# Is given the passages so far at every token, the last of them unfinished. It stops the story by raising.
Watch = Callable[[list[str]], None]


@dataclass(frozen=True)
class Job:
    story: Story  # its title and voice steer the telling
    views: tuple[View, ...]
    seed: int
    kept: tuple[str, ...] = ()  # the first passages
    avoid: tuple[str, ...] = ()  # versions of the next
    topic: str = ""  # as an earlier telling named it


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
        self.folder = folder
        self.runtime = runtime
        kind = storyteller_class(folder.kind)
        self.storyteller: Storyteller = kind.restore(folder.config, folder.weights(), runtime, base).eval()
        self._begin_remembering()

    def __getstate__(self) -> dict[str, object]:
        """A copy, as for another process, has seen no photos."""
        return {key: value for key, value in vars(self).items() if key not in ("_seen", "_busy")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._begin_remembering()

    def _begin_remembering(self) -> None:
        # In memory, so that nothing of a person's photos is left in a cache.
        self._seen = FeatureStore(self.storyteller.encoder, None)
        self._busy = threading.RLock()
        weakref.finalize(self, self._seen.close)

    def look(self, photos: Sequence[Path]) -> tuple[View, ...]:
        """Encode these photos, unless they were seen lately."""
        with self._busy:
            self._seen.forget_all_but(_REMEMBERED)
            features, errors = self._seen.fill(photos)
        if errors:
            raise errors[0]
        return tuple(features[photo] for photo in photos)

    def tell(
        self,
        story: Story,
        decoding: Decoding,
        seed: int,
        avoid: Sequence[str] = (),
        watch: Watch | None = None,
    ) -> Story:
        """Tell the passages that the story lacks. The first of them is none of `avoid`."""
        with self._busy, self.storyteller.borrowing(self._seen):
            job = Job(story, self.look(story.photos), seed, story.sentences, tuple(avoid), story.topic)
            filters = [self._watching(watch, job, decoding)] if watch else []
            with progress("Writing", len(story.photos), len(job.kept)) as advance:
                told = self.tell_batch([job], decoding, advance, filters)[0]
        return replace(told, sentences=(*job.kept, *map(_for_readers, told.sentences[len(job.kept) :])))

    def tell_batch(
        self, jobs: Sequence[Job], decoding: Decoding, advance: Advance, filters: Sequence[Filter] = ()
    ) -> list[Story]:
        storyteller = self.storyteller
        vocabulary = self.storyteller.vocabulary
        headings = [storyteller.heading(job.story) for job in jobs]
        topics = {at: job.topic for at, job in enumerate(jobs) if not headings[at]}
        if unnamed := [at for at in topics if not topics[at]]:
            topics |= zip(
                unnamed, storyteller.topics([Prompt(jobs[at].views) for at in unnamed]), strict=True
            )
        prompts = [
            Prompt(job.views, topics.get(at, headings[at]), job.story.voice, at not in topics)
            for at, job in enumerate(jobs)
        ]
        lengths = [len(job.views) for job in jobs]
        seeds = [job.seed % 2**63 for job in jobs]
        passages = [list(job.kept) for job in jobs]
        begun = [tuple(map(storyteller.tokens, job.kept)) for job in jobs]
        filters = [*filters, *storyteller.filters(prompts)]
        filters += [
            OtherThan(Row(at, begun[at]), job.avoid, vocabulary) for at, job in enumerate(jobs) if job.avoid
        ]
        for at, tokens in decode(
            storyteller.stepper(prompts), vocabulary, decoding, lengths, seeds, filters, begun
        ):
            passages[at].append(storyteller.text(tokens))
            advance()
        return [
            replace(
                job.story, sentences=tuple(passages[at]), topic=topics.get(at, ""), text="", anonymised=()
            )
            for at, job in enumerate(jobs)
        ]

    def _watching(self, watch: Watch, job: Job, decoding: Decoding) -> Filter:
        """A filter that changes nothing. Of competing beams, it shows only what is settled."""

        def show(hypothesis: Hypothesis, _: object) -> None:
            settled = () if decoding.decoder == "beam" and decoding.whole_story else hypothesis.row.told
            new = [*settled[len(job.kept) :], () if decoding.decoder == "beam" else hypothesis.tokens]
            watch([*job.kept, *(_for_readers(self.storyteller.text(tokens)) for tokens in new)])

        return show


def _for_readers(passage: str) -> str:
    """A model that learnt VIST as it stands writes its placeholders, which only a score should see."""
    return reading_form(passage, was_cased=True) if "[" in passage else passage
