"""Data sets: a VIST folder as its authors distribute it, or a stories file."""

from collections.abc import Iterable
from pathlib import Path

from taleframe.corpus import stories_file, vist
from taleframe.corpus.corpus import Corpus, split_name
from taleframe.errors import TaleframeError
from taleframe.files import user_path
from taleframe.story import Story

__all__ = ["Corpus", "read", "read_split", "refuse_overwriting"]


def read(data: Path, splits: tuple[str, ...] | None = None, with_captions: bool = True) -> Corpus:
    """Read a data set. Of a VIST folder only `splits` are read, since its files are large."""
    if data.is_dir():
        return vist.read(data, splits, with_captions)
    if not data.exists():
        raise TaleframeError(f"There is no data set at {data}. Name a VIST folder or a stories file.")
    return stories_file.read(data)


def read_split(data: Path, split: str | None, with_captions: bool = True) -> tuple[str, list[Story]]:
    """A split's name and its stories. The default is VIST's test split, or every row of a stories file."""
    name = split_name(split) if split else "test" if data.is_dir() else None
    found = read(data, (name,) if name else None, with_captions)
    found.require_sound()
    if not (stories := found.split(name) if name else found.stories):
        raise TaleframeError(
            f"{data} has no story in the split {name!r}. `taleframe check` lists its splits."
        )
    return name or "all", stories


def refuse_overwriting(out: Path, inputs: Iterable[Path]) -> None:
    """An output is neither one of the command's other files, nor a file of VIST's."""
    if (out.exists() and vist.is_annotation_file(out)) or any(
        out.samefile(each) if out.exists() and each.exists() else out.resolve() == each.resolve()
        for each in map(user_path, inputs)
    ):
        raise TaleframeError(f"{out} is the data set itself, or in use by this command. Write to a new file.")
