"""The model folder: `config.json`, and `model.safetensors` with the trained weights alone."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from taleframe.decoding.settings import Decoding
from taleframe.encoders.hub import fetch
from taleframe.errors import TaleframeError, first_line, require_format
from taleframe.files import read_json, write_atomically

FORMAT_VERSION = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"

_SHIPPED = Path(__file__).parent  # a shipped model is in <its name>/model


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    kind: str
    decoding: Decoding
    config: dict[str, Any]  # the storyteller's own part

    @classmethod
    def find(cls, model: str | Path) -> "ModelFolder":
        """Open a shipped model by name, a folder, or a Hub id."""
        shipped = {config.parts[-3]: config.parent for config in _SHIPPED.glob(f"*/model/{CONFIG}")}
        remedy = f"Name {', '.join(shipped)}, a folder that `taleframe train` wrote, or a Hub id."
        if isinstance(model, str) and model.lower() in shipped:
            path = shipped[model.lower()]
        elif Path(model).expanduser().is_dir() or (isinstance(model, str) and model.count("/") == 1):
            path = fetch(str(model), needs=(CONFIG,), remedy=remedy)
        else:
            raise TaleframeError(f"There is no model {str(model)!r}. {remedy}")
        config = read_json(path / CONFIG)
        version, kind, decoding = (config.pop(key, None) for key in ("format_version", "kind", "decoding"))
        if version is None:
            raise TaleframeError(f"{model} is not a Taleframe model. {remedy}")
        require_format(f"{model} is a model folder", version, FORMAT_VERSION)
        return cls(path, str(kind), Decoding.parse(decoding or {}, str(path / CONFIG)), config)

    def weights(self) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load_file(self.path / WEIGHTS)
        except safetensors.SafetensorError as error:
            raise TaleframeError(
                f"{self.path / WEIGHTS} is damaged ({first_line(error)}). Replace it."
            ) from None

    def fingerprint(self) -> str:
        return hashlib.sha256((self.path / WEIGHTS).read_bytes()).hexdigest()[:16]

    def write(self, weights: Mapping[str, Tensor]) -> None:
        halves = {
            name: weight.detach().to("cpu", torch.float16).contiguous() for name, weight in weights.items()
        }
        head = {"format_version": FORMAT_VERSION, "kind": self.kind}
        config = head | self.config | {"decoding": self.decoding.model_dump()}
        write_atomically(self.path / WEIGHTS, safetensors.torch.save(halves))
        write_atomically(self.path / CONFIG, json.dumps(config, indent=2) + "\n")


def require_shapes(weights: Mapping[str, Tensor], shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Loading is strict: a weight that is missing, extra or of another shape is an error."""
    for name in sorted(weights.keys() | shapes.keys()):
        found = tuple(weights[name].shape) if name in weights else None
        if found != shapes.get(name):
            raise TaleframeError(
                f"The weights do not fit the model's settings: {name} is {found or 'missing'} and should be "
                f"{shapes.get(name, 'absent')}. Use the {CONFIG} and {WEIGHTS} of one run."
            )
