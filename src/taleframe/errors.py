"""The errors that a user can mend."""

from collections.abc import Collection, Sequence
from pathlib import Path


class TaleframeError(Exception):
    """A mistake in the input. The message is one line that names the cause and the remedy."""


class PhotoError(TaleframeError):
    """A file that cannot be read as a photo."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read the photo {self.path}: {self.reason}. Replace it or leave it out."


class BusyError(TaleframeError):
    """Another command is writing there."""


class BackEndError(TaleframeError):
    """The fast back end cannot run here, though the reference may."""


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    """Return the choice that `value` names in any letter case, or say what the choices are."""
    choice = str(value).strip().lower()
    if choice not in choices:
        raise TaleframeError(f"There is no {name} {value!r}. Choose one of: {', '.join(choices)}.")
    return choice


def require_format(what: str, found: object, known: int) -> None:
    """`what` begins the message, as in "runs/mine is a run"."""
    if found != known:
        raise TaleframeError(f"{what} of format {found}. Upgrade Taleframe.")


def a_few(items: Sequence[object], most: int = 5) -> str:
    """The first few items, for a message that must stay one line."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def first_line(error: BaseException) -> str:
    """What a library's error says, cut to fit in one of our messages."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
