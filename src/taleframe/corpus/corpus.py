"""The kinds of data set, and what their readers return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from taleframe.errors import TaleframeError, a_few
from taleframe.progress import log
from taleframe.story import Story

_SPLIT_NAMES = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}


def kind_of(data: Path) -> Literal["vist", "stories file"]:
    """Return the kind of the data set at this path."""
    return "vist" if data.is_dir() else "stories file"


def split_name(name: str) -> str:
    """Return the usual spelling of a split's name."""
    name = name.strip().lower()
    return _SPLIT_NAMES.get(name, name)


@dataclass(frozen=True)
class Corpus:
    path: Path
    stories: list[Story]
    faults: list[str] = field(default_factory=list)  # a line for each record that was left out

    def split(self, *names: str) -> list[Story]:
        return [story for story in self.stories if split_name(story.split) in names]

    @property
    def usable(self) -> bool:
        """Whether it can be used. Faults in a user's own file must be mended; VIST's are skipped."""
        return not self.faults or kind_of(self.path) == "vist"

    def require_usable(self) -> None:
        """Raise the first fault unless it is usable, and warn of any that were skipped."""
        if not self.usable:
            others = f" `taleframe check` lists all {len(self.faults)}." if len(self.faults) > 1 else ""
            raise TaleframeError(f"{self.faults[0]}. Mend or remove that line.{others}")
        if self.faults:
            log.warning("Left out %d faulty records: %s.", len(self.faults), a_few(self.faults, 3))
