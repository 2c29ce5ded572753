"""TOML files, packaged or a user's own, as recipes, grids and a study's texts are."""

import tomllib
from pathlib import Path
from typing import Any

from taleframe.errors import TaleframeError, first_line
from taleframe.files import read_text


def locate(source: str | Path, what: str, packaged: Path, beside: Path = Path()) -> Path:
    """The file of that name in the folder `packaged`, else the one at that path from `beside`."""
    named = {path.stem: path for path in sorted(packaged.glob("*.toml"))}
    path = named.get(str(source).strip().lower()) or beside / Path(source).expanduser()
    if not path.is_file():
        raise TaleframeError(
            f"There is no {what} {str(source)!r}. Name a TOML file, or one of: {', '.join(named)}."
        )
    return path


def read_toml(path: Path) -> dict[str, Any]:
    """With its keys in lower case."""
    try:
        return _lower_keys(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TaleframeError(f"{path} is not valid TOML: {first_line(error)}. Mend that line.") from None


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.lower(): _lower_keys(value) if isinstance(value, dict) else value for key, value in table.items()
    }


def flat(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with keys such as `train.epochs`."""
    found: dict[str, Any] = {}
    for key, value in table.items():
        found |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found
