"""The errors that a user can mend.

A message names an argument in backticks, as the Python API spells it. The command shows its flag instead.
"""

from collections.abc import Collection, Sequence
from functools import wraps
from pathlib import Path
from typing import TypeVar

Instance = TypeVar("Instance")


class TaleframeError(Exception):
    """A mistake in the input. The message is one line that names the cause and the remedy."""


class PhotoError(TaleframeError):
    """A photo that cannot be read.

    Attributes:
        path: Its file, or a name such as `<photo 2>` if it was given in memory.
        reason: What is wrong with it, such as "the file is empty".
    """

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read the photo {self.path}: {self.reason}. Replace it or leave it out."


class CancelledError(TaleframeError):
    """The story was cancelled before it was finished."""


class RefusedError(TaleframeError):
    """A writer cannot tell this story, though it may tell others."""


class ArgumentError(TaleframeError, TypeError):
    """A public function was called with an argument that it does not take."""


class UnknownKeyError(TaleframeError, KeyError):
    """A result was asked for something that it does not hold."""

    __str__ = Exception.__str__  # KeyError's own would quote the message


class BusyError(TaleframeError):
    """Another command is writing the same file."""


class BackEndError(TaleframeError):
    """The int8 back end cannot run here, though transformers may."""

    def __str__(self) -> str:
        return f"{self.args[0]}. Set `precision` to float32, which does without it."


def public(cls: type[Instance]) -> type[Instance]:
    """Make a public class raise `ArgumentError` where its constructor would raise a `TypeError`."""
    construct = cls.__init__

    @wraps(construct)
    def checked(self: Instance, *positional: object, **keywords: object) -> None:
        try:
            construct(self, *positional, **keywords)
        except TypeError as error:
            raise ArgumentError(f"Cannot make a {cls.__name__}: {str(error).rstrip('.')}.") from None

    cls.__init__ = checked  # type: ignore[assignment, method-assign]
    return cls


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    """Return the choice that `value` names in any letter case, or raise an error that lists the choices."""
    choice = str(value).strip().lower()
    if choice not in choices:
        raise TaleframeError(f"There is no {name} {value!r}. Choose one of: {', '.join(choices)}.")
    return choice


def require_format(what: str, found: object, known: int) -> None:
    """Refuse a stored format of another version. `what` begins the message, as in "runs/mine is a run"."""
    if found != known:
        raise TaleframeError(f"{what} of format {found}. Upgrade Taleframe.")


def a_few(items: Sequence[object], most: int = 5) -> str:
    """List the first few items, for a message that must stay one line."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def first_line(error: BaseException) -> str:
    """Return what a library's error says, cut to fit in one of our messages."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
