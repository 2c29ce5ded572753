"""Frozen SmolVLM, taken apart into a photo encoder and a language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText

from taleframe.decoding.causal import CausalModel
from taleframe.encoders.hub import fetch, fingerprint, megabytes_of
from taleframe.encoders.pretrained import load_frozen, loading
from taleframe.encoders.runtime import Runtime
from taleframe.errors import TaleframeError
from taleframe.files import digest, read_json
from taleframe.storytellers.frozen import Identity
from taleframe.storytellers.vlm.settings import Preprocessing

_FILES = ("config.json", "preprocessor_config.json", "tokenizer.json")
_ARCHITECTURES = ("idefics3", "smolvlm")


class PhotoEncoder:
    """The vision tower and its connector: a photo becomes 64 vectors that the language model can read."""

    def __init__(
        self,
        name: str,
        tower: nn.Module,
        connector: nn.Module,
        preprocessing: Preprocessing,
        runtime: Runtime,
    ) -> None:
        self._tower, self._connector, self._runtime = tower, connector, runtime
        self.preprocessing, self.side = preprocessing, preprocessing.side
        self.batch_size = 1 if runtime.device.type == "cpu" else 8  # one picture already fills a CPU
        self.name = f"{name} in {runtime.precision}"
        weights = fingerprint(tower, connector)
        self.identity = digest([weights, preprocessing.model_dump(), runtime.precision])

    def pixels(self, picture: Image.Image) -> Tensor:
        square = np.asarray(picture.resize((self.side, self.side), Image.Resampling.LANCZOS)) / 255
        normal = (square - self.preprocessing.mean) / self.preprocessing.std
        return torch.from_numpy(normal).permute(2, 0, 1)[None].to(self._runtime.dtype)  # (1, 3, side, side)

    @torch.inference_mode()
    def encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        pixels = torch.cat([self.pixels(picture) for picture in pictures]).to(self._runtime.device)
        patches = self._tower(pixel_values=pixels).last_hidden_state
        vectors: Tensor = self._connector(patches)  # (pictures, 64, language model's width)
        return vectors


@dataclass(frozen=True)
class Backbone:
    encoder: PhotoEncoder
    language: CausalModel
    tokenizer: Tokenizer
    identity: Identity

    @classmethod
    def load(
        cls,
        name: str,
        runtime: Runtime,
        *,
        remedy: str,
        megabytes: int | None = None,
        preprocessing: Preprocessing | None = None,
    ) -> "Backbone":
        folder = fetch(name, needs=_FILES, remedy=remedy, megabytes=megabytes)
        if (kind := read_json(folder / "config.json").get("model_type")) not in _ARCHITECTURES:
            raise TaleframeError(f"{name} is a {kind} model, not a SmolVLM. {remedy}")
        model = load_frozen(AutoModelForImageTextToText, name, folder, runtime)
        with loading(name, folder):
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        parts = model.model
        preprocessing = preprocessing or _preprocessing(folder)
        return cls(
            PhotoEncoder(name, parts.vision_model, parts.connector, preprocessing, runtime),
            CausalModel(parts.text_model, model.lm_head),
            tokenizer,
            Identity(fingerprint=fingerprint(parts), megabytes=megabytes_of(folder)),
        )


def _preprocessing(folder: Path) -> Preprocessing:
    given = read_json(folder / "preprocessor_config.json")
    side = given.get("max_image_size", {}).get("longest_edge")
    values = {"side": side, "mean": given.get("image_mean"), "std": given.get("image_std")}
    return Preprocessing.parse(values, str(folder / "preprocessor_config.json"))
