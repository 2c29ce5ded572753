"""A story: ordered photos and, once told, a passage for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from taleframe.text import scoring_form


@dataclass(frozen=True, kw_only=True)
class Story:
    """One row of a stories file. `sentences[i]` is the passage for `photos[i]`."""

    id: str
    photos: tuple[Path, ...]
    sentences: tuple[str, ...] = ()
    title: str = ""
    topic: str = ""  # what the storyteller took an untitled album to be about
    voice: str = ""
    album_id: str = ""
    split: str = ""
    description: str = ""
    text: str = ""  # another system's story that is not split by photo
    captions: tuple[tuple[str, ...], ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)  # a row's other fields
    anonymised: tuple[str, ...] = field(default=(), repr=False)  # VIST's own scoring form of `sentences`

    def __str__(self) -> str:
        return " ".join(self.sentences) or self.text


def album_of(story: Story) -> str:
    """A story that names no album is one of its own."""
    return story.album_id or story.id


def has_photos(story: Story) -> bool:
    return all(photo.is_file() for photo in story.photos)


def has_captions(story: Story) -> bool:
    return bool(story.captions) and all(story.captions)


def scored_passages(story: Story) -> tuple[str, ...]:
    """Its passages in the scoring form. VIST's own are used as they stand."""
    return story.anonymised or tuple(map(scoring_form, story.sentences))
