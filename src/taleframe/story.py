"""A story: ordered photos and, once told, a passage for each."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from taleframe.errors import ArgumentError
from taleframe.text import one_line, scoring_form

Voice = Literal["we", "i", "they"]

_LONG_DESCRIPTION = 128  # words
_TEXTS = ("title", "topic", "voice", "split", "description", "text")


@dataclass(frozen=True)
class Photo:
    """A photo whose header has been read.

    Attributes:
        path: Its file. A photo that was given in memory has a name such as `<photo 2>`.
        taken: Its capture time, if it has one. That is naive if the camera recorded no time zone.
        content: The file's bytes, for a photo that was given in memory.
    """

    path: Path
    taken: datetime | None = None
    content: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True, init=False)
class Story:
    """One row of a stories file. Every argument is a keyword, and only `id` and `photos` are required.

    Attributes:
        id: Its name, which is unique in a stories file.
        photos: The photos' paths, in order. They may be given as strings.
        sentences: `sentences[i]` is the passage for `photos[i]`. There are none until the story is told.
        title: The title that the user gave.
        topic: What the writer took an untitled album to be about.
        voice: Who tells it: "we", "i" or "they". It is empty if the writer has no choice of voice.
        album_id: The album that its photos are from.
        split: Its part of a data set, such as "train".
        description: The album's description in a data set.
        text: Another system's story that is not split by photo.
        captions: For each photo, its captions.
        extra: A row's other fields.
        anonymised: VIST's own scoring form of `sentences`.
        originals: The photos as `tell` read them, with their capture times. No stories file holds these.

    Raises:
        TaleframeError: An argument is unknown or missing, or of the wrong type.
    """

    id: str
    photos: tuple[Path, ...]
    sentences: tuple[str, ...] = ()
    title: str = ""
    topic: str = ""
    voice: str = ""
    album_id: str = ""
    split: str = ""
    description: str = ""
    text: str = ""
    captions: tuple[tuple[str, ...], ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)
    anonymised: tuple[str, ...] = field(default=(), repr=False)
    originals: tuple[Photo, ...] = field(default=(), repr=False, compare=False)

    def __init__(
        self,
        *unnamed: Any,
        id: str | None = None,
        photos: Iterable[str | os.PathLike[str]] | None = None,
        sentences: Iterable[str] = (),
        **fields: Any,
    ) -> None:
        if unnamed or id is None or photos is None:
            raise ArgumentError("A Story needs the keyword arguments `id` and `photos`.")
        if unknown := fields.keys() - self.__dataclass_fields__.keys():
            known = ", ".join(self.__dataclass_fields__)
            raise ArgumentError(f"A Story has no field `{min(unknown)}`. There are: {known}.")
        listed = _listed(photos, str | os.PathLike, "`photos` is a list of paths")
        paths = tuple(photo if isinstance(photo, Path) else Path(photo) for photo in listed)
        passages = _listed(sentences or (), str, "`sentences` is a list of strings")
        if wrong := [name for name in _TEXTS if not isinstance(fields.get(name) or "", str)]:
            raise ArgumentError(f"A Story's `{wrong[0]}` is a string.")
        vars(self).update({"extra": {}} | fields, id=id, photos=paths, sentences=passages)

    def __str__(self) -> str:
        return " ".join(self.sentences) or self.text


def _listed(values: Any, kind: Any, rule: str) -> tuple[Any, ...]:
    """Return `values` as a tuple, or raise `rule` if they are not a collection of `kind`."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        values = tuple(values)
        if all(isinstance(value, kind) for value in values):
            return tuple(values)
    raise ArgumentError(f"A Story's {rule}, not {values!r:.60}.")


def photos_of(story: Story) -> list[Photo | Path]:
    """Return each of the story's photos as it was read, or its path if it has not been read."""
    read = {photo.path: photo for photo in story.originals}
    return [read.get(path, path) for path in story.photos]


def album_text(title: str, description: str) -> str:
    """Join an album's title and description. Of a long description, only the first sentence is kept."""
    title = one_line(title)
    description = one_line(description)
    if len(description.split()) > _LONG_DESCRIPTION:
        description = re.split(r"(?<=[.!?]) ", description, maxsplit=1)[0]
    return f"{title}. {description}" if title and description else title or description


def album_of(story: Story) -> str:
    """Return the id of the story's album, or its own id if it names none."""
    return story.album_id or story.id


def has_photos(story: Story) -> bool:
    return all(photo.is_file() for photo in story.photos)


def has_captions(story: Story) -> bool:
    return bool(story.captions) and all(story.captions)


def scored_passages(story: Story) -> tuple[str, ...]:
    """Return the story's passages in the scoring form. VIST's own are used as they stand."""
    return story.anonymised or tuple(map(scoring_form, story.sentences))
