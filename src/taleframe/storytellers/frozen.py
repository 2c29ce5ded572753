"""How a model folder names and recognises the frozen models that its weights were trained on."""

from pathlib import Path

from taleframe.encoders.open_clip import SCHEME
from taleframe.settings import Settings


class Identity(Settings):
    fingerprint: str
    megabytes: int  # for the message when it cannot be downloaded


def absolute(name: str) -> str:
    """A Hub id as it is, and a file or folder by its full path, so that a run opens from anywhere."""
    scheme, _, weights = name.partition("/")
    if scheme.startswith(SCHEME) and Path(weights).is_file():
        return f"{scheme}/{Path(weights).resolve()}"
    return str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name
