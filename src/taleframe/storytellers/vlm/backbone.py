"""Frozen SmolVLM, taken apart into a photo encoder and a language model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText
from transformers.utils import logging as transformers_logging

from taleframe.decoding.causal import CausalModel
from taleframe.encoders.hub import fetch, fingerprint
from taleframe.encoders.runtime import Runtime
from taleframe.errors import TaleframeError, first_line
from taleframe.files import digest, read_json
from taleframe.storytellers.vlm.settings import BaseIdentity, Preprocessing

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
        self.name = f"{name} in {runtime.precision}"
        weights = fingerprint(tower, connector)
        self.identity = digest([weights, preprocessing.model_dump(), runtime.precision])

    def pixels(self, picture: Image.Image) -> Tensor:
        square = np.asarray(picture.resize((self.side, self.side), Image.Resampling.LANCZOS)) / 255
        normal = (square - self.preprocessing.mean) / self.preprocessing.std
        return torch.from_numpy(normal).permute(2, 0, 1)[None].to(self._runtime.dtype)  # (1, 3, side, side)

    @torch.inference_mode()
    def encode(self, picture: Image.Image) -> Tensor:
        patches = self._tower(pixel_values=self.pixels(picture).to(self._runtime.device)).last_hidden_state
        vectors: Tensor = self._connector(patches)[0]  # (64, language model's width)
        return vectors


@dataclass(frozen=True)
class Backbone:
    encoder: PhotoEncoder
    language: CausalModel
    tokenizer: Tokenizer
    identity: BaseIdentity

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
        try:
            with _quiet():
                loaded: Any = AutoModelForImageTextToText.from_pretrained(
                    folder, dtype=runtime.dtype, use_safetensors=True, output_loading_info=True
                )
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # both libraries raise plain exceptions for a damaged file
            raise TaleframeError(
                f"Cannot load {name} from {folder}: {first_line(error)}. Replace it."
            ) from error
        model, report = loaded
        if report["missing_keys"]:  # transformers would fill them at random
            raise TaleframeError(
                f"{name} in {folder} lacks the weight {min(report['missing_keys'])}. Replace it."
            )
        model.to(runtime.device).requires_grad_(False).eval()
        parts = model.model
        preprocessing = preprocessing or _preprocessing(folder)
        size = sum(file.stat().st_size for file in folder.glob("model*.safetensors"))
        return cls(
            PhotoEncoder(name, parts.vision_model, parts.connector, preprocessing, runtime),
            CausalModel(parts.text_model, model.lm_head),
            tokenizer,
            BaseIdentity(fingerprint=fingerprint(parts), megabytes=round(size / 1e6)),
        )


def _preprocessing(folder: Path) -> Preprocessing:
    given = read_json(folder / "preprocessor_config.json")
    side = given.get("max_image_size", {}).get("longest_edge")
    values = {"side": side, "mean": given.get("image_mean"), "std": given.get("image_std")}
    return Preprocessing.parse(values, str(folder / "preprocessor_config.json"))


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the library's loading bar and its remarks on SmolVLM's config."""
    verbosity, had_bar = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity(logging.ERROR)
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_bar:
            transformers_logging.enable_progress_bar()
