"""The study folder. It holds its own photos, so it can be copied to a server and back."""

from pathlib import Path
from typing import Literal

from taleframe.errors import TaleframeError, require_format
from taleframe.files import read_json
from taleframe.settings import Settings
from taleframe.study.design import Item

FORMAT_VERSION = 1
RECORD = "study.json"
TEXTS = "texts.toml"
PHOTOS = "photos"
RATINGS = "ratings.sqlite"


class Sequence(Settings):
    """One photo sequence of a study, with each system's story. Photos are given by their numbers."""

    id: str
    photos: tuple[int, ...]
    stories: tuple[str, ...]  # of each system, as raters read them
    scored: tuple[tuple[str, ...], ...]  # and as passages in the scoring form
    references: tuple[str, ...]
    said: tuple[tuple[str, ...], ...]  # the references' passages for each photo


class Practice(Settings):
    """A story that raters rate first, and whose ratings are not kept."""

    photos: tuple[int, ...]
    story: str
    note: str = ""  # shown beside it


class Study(Settings):
    """The contents of `study.json`."""

    format_version: Literal[1] = 1
    seed: int
    code: str  # for a rater who has finished
    token: str  # for the researcher's progress view
    systems: tuple[str, ...]
    practice: tuple[Practice, ...]
    sequences: tuple[Sequence, ...]
    lists: tuple[tuple[Item, ...], ...]  # one for each rater

    @classmethod
    def open(cls, folder: Path) -> "Study":
        """Read the study in a folder."""
        if not (folder / RECORD).is_file():
            raise TaleframeError(f"{folder} is not a study. Make one with `taleframe study create`.")
        record = read_json(folder / RECORD)
        require_format(f"{folder} is a study", record.get("format_version"), FORMAT_VERSION)
        return cls.parse(record, str(folder / RECORD))


def photo_path(folder: Path, number: int) -> Path:
    return folder / PHOTOS / f"{number}.jpg"
