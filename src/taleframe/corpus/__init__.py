"""Data sets: a VIST folder as its authors distribute it, or a stories file."""

from collections.abc import Sequence
from pathlib import Path

from taleframe.corpus import stories_file, vist
from taleframe.corpus.corpus import Corpus, kind_of, split_name
from taleframe.errors import PhotoError, TaleframeError, a_few
from taleframe.progress import log
from taleframe.story import Story, has_captions, has_photos

__all__ = ["Corpus", "kind_of", "read", "read_split", "stories_to_tell", "warn_of_unreadable"]


def read(data: Path, splits: tuple[str, ...] | None = None, with_captions: bool = True) -> Corpus:
    """Read a data set. Of a VIST folder only `splits` are read, since its files are large."""
    if not data.exists():
        raise TaleframeError(f"There is no data set at {data}. Name a VIST folder or a stories file.")
    return vist.read(data, splits, with_captions) if kind_of(data) == "vist" else stories_file.read(data)


def read_split(data: Path, split: str | None, with_captions: bool = True) -> tuple[str, list[Story]]:
    """Return a split's name and stories. The default is VIST's test split, or every row of a stories file."""
    name = split_name(split) if split else "test" if kind_of(data) == "vist" else None
    found = read(data, (name,) if name else None, with_captions)
    found.require_usable()
    if not (stories := found.split(name) if name else found.stories):
        raise TaleframeError(
            f"{data} has no story in the split {name!r}. `taleframe check` lists its splits."
        )
    return name or "all", stories


def stories_to_tell(data: Path, split: str | None, captions: bool, limit: int | None) -> list[Story]:
    """Return the stories that have all their photos or captions. Of VIST's for a sequence, only the first."""
    _, stories = read_split(data, split)
    if kind_of(data) == "vist":
        first: dict[tuple[Path, ...], Story] = {}
        stories = [story for story in stories if first.setdefault(story.photos, story) is story]
    needed = "a caption" if captions else "a file"
    complete = has_captions if captions else has_photos
    lacking = [story for story in stories if not complete(story)]
    if len(lacking) == len(stories):
        remedy = (
            "`taleframe check` shows what is missing" if captions else "Check the paths, or use `captions`"
        )
        raise TaleframeError(f"No story in {data} has {needed} for each of its photos. {remedy}.")
    if lacking:
        log.warning(
            "Left out %s of %s stories, such as %s, which lack %s for a photo. See `taleframe check`.",
            *(f"{len(lacking):,}", f"{len(stories):,}", lacking[0].id, needed),
        )
    return [story for story in stories if complete(story)][:limit]


def warn_of_unreadable(left_out: int, errors: Sequence[PhotoError]) -> None:
    """Log how many stories were left out, and for which photos, if there are any."""
    if listed := list(dict.fromkeys(f"{error.path} ({error.reason})" for error in errors)):
        log.warning(
            "Left out %d stories, for %d unreadable photos: %s. `taleframe check` lists them all.",
            *(left_out, len(listed), a_few(listed, 3)),
        )
