"""Data sets: a VIST folder as its authors distribute it, or a stories file."""

from pathlib import Path

from taleframe.corpus import stories_file, vist
from taleframe.corpus.corpus import Corpus, split_name
from taleframe.errors import TaleframeError

__all__ = ["Corpus", "read", "split_name"]


def read(data: Path, splits: tuple[str, ...] | None = None) -> Corpus:
    """Read a data set. Of a VIST folder only `splits` are read, since its files are large."""
    if data.is_dir():
        return vist.read(data, splits)
    if not data.exists():
        raise TaleframeError(f"There is no data set at {data}. Name a VIST folder or a stories file.")
    return stories_file.read(data)
