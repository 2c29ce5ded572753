"""Frozen SmolVLM, taken apart into a photo encoder and a language model, whichever back end runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor

from taleframe.decoding.stepping import LanguageModel
from taleframe.errors import TaleframeError, first_line
from taleframe.files import digest, read_json
from taleframe.runtime.devices import Runtime
from taleframe.runtime.hub import fetch
from taleframe.storytellers.folder import Identity
from taleframe.storytellers.vlm.settings import Preprocessing

Language = TypeVar("Language", bound=LanguageModel, covariant=True)

_FILES = ("config.json", "preprocessor_config.json", "tokenizer.json")
_ARCHITECTURES = ("idefics3", "smolvlm")


class PhotoEncoder:
    """The vision tower and its connector: a photo becomes 64 vectors that the language model can read."""

    def __init__(
        self,
        name: str,
        look: Callable[[Tensor], Tensor],
        weights: str,
        preprocessing: Preprocessing,
        runtime: Runtime,
    ) -> None:
        self._look = look
        self._runtime = runtime
        self.preprocessing = preprocessing
        self.side = preprocessing.side
        self.batch_size = 1 if runtime.device.type == "cpu" else 8  # one picture already fills a CPU
        self.name = f"{name} in {runtime.precision}"
        self.identity = digest([weights, preprocessing.model_dump(), runtime.precision])

    def pixels(self, picture: Image.Image) -> Tensor:
        square = np.asarray(picture.resize((self.side, self.side), Image.Resampling.LANCZOS)) / 255
        normal = (square - self.preprocessing.mean) / self.preprocessing.std
        return torch.from_numpy(normal).permute(2, 0, 1)[None].to(self._runtime.dtype)  # (1, 3, side, side)

    @torch.inference_mode()
    def encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        pixels = torch.cat([self.pixels(picture) for picture in pictures]).to(self._runtime.device)
        return self._look(pixels)  # (pictures, 64, language model's width)


@dataclass(frozen=True)
class Backbone(Generic[Language]):
    encoder: PhotoEncoder
    language: Language
    tokenizer: Tokenizer
    identity: Identity


def locate(name: str, remedy: str, megabytes: int | None = None) -> Path:
    folder = fetch(name, needs=_FILES, remedy=remedy, megabytes=megabytes)
    if (kind := read_json(folder / "config.json").get("model_type")) not in _ARCHITECTURES:
        raise TaleframeError(f"{name} is a {kind} model, not a SmolVLM. {remedy}")
    return folder


def tokenizer_in(folder: Path, name: str) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # the library raises plain exceptions
        raise TaleframeError(
            f"Cannot load {name} from {folder}: {first_line(error):.150}. Replace it."
        ) from None
