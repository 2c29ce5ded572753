"""What a reader of a data set returns."""

from dataclasses import dataclass, field
from pathlib import Path

from taleframe.errors import TaleframeError, a_few
from taleframe.progress import log
from taleframe.story import Story

_SPLIT_NAMES = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}


def split_name(name: str) -> str:
    """One spelling for each split."""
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
        """A user must mend a bad line of their own file. VIST is not theirs, so its faults are skipped."""
        return not self.faults or self.path.is_dir()

    def require_sound(self) -> None:
        if not self.usable:
            others = f" `taleframe check` lists all {len(self.faults)}." if len(self.faults) > 1 else ""
            raise TaleframeError(f"{self.faults[0]}. Mend or remove that line.{others}")
        if self.faults:
            log.warning("Left out %d faulty records: %s.", len(self.faults), a_few(self.faults, 3))
