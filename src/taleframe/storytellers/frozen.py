"""How a model folder names and recognises the frozen models that its weights were trained on."""

from pathlib import Path
from typing import Any, Self

from taleframe.encoders.open_clip import SCHEME
from taleframe.encoders.store import PooledEncoder
from taleframe.errors import TaleframeError
from taleframe.settings import Settings


class StoredConfig(Settings):
    """A storyteller's own part of config.json."""

    @classmethod
    def read(cls, config: dict[str, Any]) -> Self:
        return cls.parse(config, "The model's config.json")


class Identity(Settings):
    fingerprint: str
    megabytes: int  # for the message when it cannot be downloaded

    @classmethod
    def of(cls, encoder: PooledEncoder) -> Self:
        return cls(fingerprint=encoder.fingerprint, megabytes=encoder.megabytes)

    def require(self, trained_on: str, loaded: str, fingerprint: str) -> None:
        """Refuse a model that was `loaded` in this one's place, unless it has the same weights."""
        if fingerprint != self.fingerprint:
            raise TaleframeError(
                f"The model was trained on {trained_on} [{self.fingerprint}], but {loaded} [{fingerprint}] "
                "has other weights. Use the first."
            )


def setting_remedy(setting: str) -> str:
    """For a model that a recipe names, and that cannot be downloaded."""
    return f"Connect once, or give a local copy with --set {setting}=FOLDER."


def base_remedy(name: str) -> str:
    """For one that a model folder names."""
    return f"Connect once, or give a local copy of {name} with --base FOLDER."


def absolute(name: str) -> str:
    """A Hub id as it is, and a file or folder by its full path, so that a run opens from anywhere."""
    scheme, _, weights = name.partition("/")
    if scheme.startswith(SCHEME) and Path(weights).is_file():
        return f"{scheme}/{Path(weights).resolve()}"
    return str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name
