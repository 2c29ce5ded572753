"""Read a system's stories in the shapes that VIST papers release. Content decides, whatever the suffix."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taleframe.corpus import stories_file, table
from taleframe.errors import TaleframeError, first_line
from taleframe.files import read_text
from taleframe.progress import log
from taleframe.story import Story, album_of
from taleframe.text import scoring_form, sentences_of

SHAPES = "a stories file, the 2018 challenge's JSON, JSON from ids to stories, or rows of an id and a story"

_LEADING_COMMENTS = re.compile(r"(?:(?:(?:#|//)[^\n]*|/\*.*?\*/|<!--.*?-->)\s*)*+", re.DOTALL)


@dataclass(frozen=True)
class SystemStory:
    """One story of a system. It has photos, or else a key that is an album's id or a story's."""

    key: str
    passages: tuple[str, ...]  # a single one for a story that is not split
    photos: tuple[Path, ...] = ()
    album_id: str = ""
    topic: str = ""

    @classmethod
    def of(cls, story: Story) -> "SystemStory":
        """Return the parts of a `Story` that scoring needs."""
        return cls(story.id, story.sentences or (story.text,), story.photos, story.album_id, story.topic)


class _Object(dict[str, Any]):
    """A JSON object that remembers repeated keys."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__((key.strip().lower(), value) for key, value in pairs)
        self.pairs = pairs


def read(path: Path, known: Collection[str]) -> list[SystemStory]:
    """Read a system's file in any of `SHAPES`.

    `known` holds the data set's ids, which tell a table's rows from its title and its header.
    """
    if path.is_dir():
        raise TaleframeError(f"{path} is a folder. Name {SHAPES}.")
    whole = read_text(path)
    text = whole.strip()
    _check_beginning(text, path)
    if not text.startswith(("{", "[")):
        return _table(whole, known, path)
    try:
        document, end = json.JSONDecoder(object_pairs_hook=_Object).raw_decode(text)
    except (ValueError, RecursionError) as error:
        raise TaleframeError(f"{path} is not valid JSON ({first_line(error)}). Mend or replace it.") from None
    if isinstance(document, list):
        raise TaleframeError(f"{path} is a JSON list, which has no ids. Give {SHAPES}.")
    if end < len(text) or {"id", "photos"} <= document.keys():
        found = stories_file.read(path)
        found.require_usable()
        if not any(map(str, found.stories)) and not any("sentences" in row.lower() for row in text.split()):
            raise TaleframeError(f"No row of {path} has sentences or text. Run `taleframe generate` first.")
        return [SystemStory.of(story) for story in found.stories]
    if "output_stories" in document:
        return _challenge(document["output_stories"], path)
    return keyed(document.pairs, str(path))


def keyed(pairs: Sequence[tuple[object, Any]], where: str) -> list[SystemStory]:
    """Read pairs of an id and a story. `where` names their source in messages.

    A story may be a list of strings. The lists hold passages if at least half of their strings have under
    three sentences, and otherwise whole stories, as in AREL's files.
    """
    listed = [(str(key).strip(), [value] if isinstance(value, str) else value) for key, value in pairs]
    for key, texts in listed:
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise TaleframeError(f"{where}: the story of {key!r:.60} is not text. Give {SHAPES}.")
    short = [len(sentences_of(scoring_form(text))) < 3 for _, texts in listed if texts[1:] for text in texts]
    as_passages = 2 * sum(short) >= len(short)
    if short:
        log.info(
            "Read each list in %s as %s.", where, "a story's passages" if as_passages else "whole stories"
        )
    if as_passages:
        return [SystemStory(key, tuple(texts)) for key, texts in listed]
    return [SystemStory(key, (text,)) for key, texts in listed for text in texts or [""]]


def challenge_file(stories: Sequence[Story], team: str, about: Mapping[str, object]) -> str:
    """Return the stories in the 2018 VIST challenge's format, which takes one story for a sequence."""
    entries: dict[tuple[Path, ...], object] = {}
    for story in stories:
        entry = {
            "album_id": album_of(story),
            "photo_sequence": [photo.stem for photo in story.photos],
            "story_text_normalized": " ".join(map(scoring_form, story.sentences)),
        }
        entries.setdefault(story.photos, entry)
    document = {
        "team_name": team,
        "evaluation_info": {"additional_description": json.dumps(about)},
        "output_stories": list(entries.values()),
    }
    return json.dumps(document, indent=1) + "\n"


def _check_beginning(text: str, path: Path) -> None:
    """Refuse a file that is empty, or begins with a code fence or with a comment above anything but a table.

    A comment above a table is read as its title.
    """
    if not text:
        raise TaleframeError(f"{path} is empty. Check that the system finished writing its stories.")
    body = _LEADING_COMMENTS.sub("", text, count=1)
    if not body:
        raise TaleframeError(f"{path} holds only a comment. Give {SHAPES}.")
    if body.startswith(stories_file.CODE_FENCES):
        raise TaleframeError(
            f"{path} begins with a Markdown code fence ({body[:3]}). Keep only what is inside the fence."
        )
    if body != text and body.startswith(("{", "[")):
        raise TaleframeError(f"{path} begins with a comment, which JSON cannot have. Remove it.")


def _challenge(entries: Any, path: Path) -> list[SystemStory]:
    """Read the `output_stories` of a file in the 2018 challenge's format."""
    told = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [None], start=1):
        fields = entry if isinstance(entry, dict) else {}
        photos = fields.get("photo_sequence")
        text = fields.get("story_text_normalized")
        if not (photos and isinstance(photos, list) and isinstance(text, str)):
            raise TaleframeError(
                f"{path}, entry {number} of output_stories: it needs a list as photo_sequence and text as "
                "story_text_normalized. Mend or remove it."
            )
        files = tuple(Path(f"{str(photo).strip()}.jpg") for photo in photos)
        told.append(SystemStory("", (text,), files, str(fields.get("album_id", ""))))
    return told


def _table(text: str, known: Collection[str], path: Path) -> list[SystemStory]:
    if (rows := table.read(text, known, path)) is None:
        raise TaleframeError(
            f"No line of {path} begins with an album's or a story's id from the data set. "
            f"Check `data` and `split`, and give {SHAPES}."
        )
    return [SystemStory(key, (story,)) for key, story in rows]
