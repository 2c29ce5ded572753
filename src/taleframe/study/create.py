"""Create a study: sample the sequences, choose the practice stories, lay out the design, copy the photos."""

import random
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from taleframe import corpus
from taleframe.album.decode import as_jpeg, shrunk
from taleframe.errors import PhotoError, TaleframeError
from taleframe.files import prepare_output, read_text, write_atomically
from taleframe.progress import log, progress
from taleframe.study import folder, texts
from taleframe.study.design import Design
from taleframe.study.folder import Practice, Study, photo_path
from taleframe.study.material import SequenceStories, for_raters

PRACTICE_STORIES = 3
_LONGEST_SIDE = 900


class _Photos:
    """Copies photos into a study without their metadata, under numbers that hide their names."""

    def __init__(self, study: Path) -> None:
        self._study = study
        self._numbers = dict[Path, int]()

    def add(self, photos: Sequence[Path]) -> tuple[int, ...]:
        """Copy the photos that are new, and return the numbers of all. If one is unreadable, copy none."""
        copies = {
            photo: as_jpeg(shrunk(photo, _LONGEST_SIDE)) for photo in photos if photo not in self._numbers
        }
        for photo, copy in copies.items():
            self._numbers[photo] = len(self._numbers)
            write_atomically(photo_path(self._study, self._numbers[photo]), copy)
        return tuple(self._numbers[photo] for photo in photos)


def create(
    out: Path,
    material: Sequence[SequenceStories],
    *,
    sequences: int,
    ratings: int,
    per_rater: int | None,
    seed: int,
    own_texts: Path | None,
    own_practice: Path | None,
    code: str,
) -> Design:
    """Write a study to the folder `out`, and return its design. The folder appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise TaleframeError(f"{out} is not empty, and a study is never overwritten. Choose another `out`.")
    with_photos = [each for each in material if all(photo.is_file() for photo in each.photos)]
    _require(len(with_photos), sequences, f" ({len(material):,} have the stories)")
    design = Design.of(len(with_photos[0].stories), sequences, ratings, per_rater)
    rng = random.Random(seed)
    texts.read_texts(own_texts or texts.DEFAULT)
    prepare_output(out.parent / folder.RECORD)
    draft = Path(tempfile.mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    try:
        photos = _Photos(draft)
        practice = _own_practice(own_practice, photos) if own_practice else None
        drawn = _readable(rng.sample(with_photos, len(with_photos)), photos)
        sample = []
        with progress("Copying photos", sequences) as advance:
            for each in islice(drawn, sequences):
                sample.append(each)
                advance()
        _require(len(sample), sequences)
        study = Study(
            seed=seed,
            code=code or secrets.token_hex(4).upper(),
            token=secrets.token_urlsafe(24),
            systems=tuple(with_photos[0].stories),
            practice=_default_practice(drawn) if practice is None else practice,
            sequences=tuple(sample),
            lists=tuple(map(tuple, design.lists(rng))),
        )
        write_atomically(draft / folder.TEXTS, read_text(own_texts or texts.DEFAULT))
        write_atomically(draft / folder.RECORD, study.model_dump_json() + "\n")
        if out.exists():
            out.rmdir()
        draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return design


def _require(found: int, wanted: int, remark: str = "") -> None:
    """Raise an error if fewer sequences were found than are wanted."""
    if found < max(1, wanted):
        remedy = (
            f"Set `sequences` to {found}, or fewer to leave some for practice" if found else "Check `data`"
        )
        raise TaleframeError(
            f"Only {found:,} sequences have readable photos and a story from every system{remark}. {remedy}."
        )


def _readable(material: Sequence[SequenceStories], photos: _Photos) -> Iterator[folder.Sequence]:
    """Copy each sequence's photos and yield it. One with an unreadable photo is skipped with a warning."""
    for each in material:
        try:
            yield folder.Sequence(
                id=each.id,
                photos=photos.add(each.photos),
                stories=tuple(each.stories.values()),
                scored=tuple(each.scored.values()),
                references=each.references,
                said=each.human_passages,
            )
        except PhotoError as error:
            log.warning("Left out the sequence %s: %s, %s.", each.id, error.path, error.reason)


def _default_practice(others: Iterator[folder.Sequence]) -> tuple[Practice, ...]:
    """Take practice stories from sequences outside the sample, each by another system."""
    spare = enumerate(islice(others, PRACTICE_STORIES))
    found = tuple(
        Practice(photos=each.photos, story=each.stories[n % len(each.stories)]) for n, each in spare
    )
    if len(found) < PRACTICE_STORIES:
        log.warning(
            "Only %d sequences are left for practice. Lower `sequences`, or give `practice`.", len(found)
        )
    return found


def _own_practice(file: Path, photos: _Photos) -> tuple[Practice, ...]:
    """Read the researcher's practice stories from a stories file."""
    if file.is_dir():
        raise TaleframeError(f"{file} is a folder. Give `practice` a stories file.")
    stories = corpus.read_split(file, None)[1]
    if untold := [story.id for story in stories if not str(story).strip()]:
        raise TaleframeError(f"The practice story {untold[0]} has no text. Give it sentences.")
    return tuple(
        Practice(photos=photos.add(s.photos), story=for_raters(str(s)), note=str(s.extra.get("note", "")))
        for s in stories
    )
