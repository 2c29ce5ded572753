"""What a data set holds, and what is missing or broken."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from taleframe.corpus.corpus import Corpus, split_name
from taleframe.errors import PhotoError
from taleframe.progress import progress
from taleframe.story import Story, album_of


@dataclass(frozen=True, kw_only=True)
class SplitCounts:
    stories: int
    albums: int
    sequences: int  # distinct lists of photos
    with_sentences: int
    with_captions: int  # stories with a caption for every photo
    with_photos: int  # stories whose every photo can be read
    photos: int
    missing: int
    broken: int


@dataclass(frozen=True, kw_only=True)
class Report:
    splits: dict[str, SplitCounts]
    missing: list[Path]
    broken: dict[Path, str]  # with the reason
    faults: list[str]  # records that were left out
    usable: bool  # false if `train` and `generate` would stop at a fault


def check(corpus: Corpus, read_photo: Callable[[Path], object]) -> Report:
    """`read_photo` raises `PhotoError` for a broken one."""
    photos = dict.fromkeys(photo for story in corpus.stories for photo in story.photos)
    missing = {photo: None for photo in photos if not photo.exists()}
    broken = {}
    with progress("Checking photos", len(photos) - len(missing)) as advance:
        for photo in (photo for photo in photos if photo not in missing):
            try:
                read_photo(photo)
            except PhotoError as error:
                broken[photo] = error.reason
            advance()
    by_split = defaultdict(list)
    for story in corpus.stories:
        by_split[split_name(story.split) or "none"].append(story)
    return Report(
        splits={name: _count(stories, set(missing), set(broken)) for name, stories in by_split.items()},
        missing=list(missing),
        broken=broken,
        faults=corpus.faults,
        usable=corpus.usable,
    )


def _count(stories: list[Story], missing: set[Path], broken: set[Path]) -> SplitCounts:
    photos = {photo for story in stories for photo in story.photos}
    bad = missing | broken
    return SplitCounts(
        stories=len(stories),
        albums=len({album_of(story) for story in stories}),
        sequences=len({story.photos for story in stories}),
        with_sentences=sum(bool(story.sentences) for story in stories),
        with_captions=sum(bool(story.captions) and all(story.captions) for story in stories),
        with_photos=sum(bad.isdisjoint(story.photos) for story in stories),
        photos=len(photos),
        missing=len(photos & missing),
        broken=len(photos & broken),
    )
