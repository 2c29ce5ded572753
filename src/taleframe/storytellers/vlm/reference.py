"""SmolVLM as transformers runs it: the back end for training, for GPUs, and for checking the other."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import AutoModelForImageTextToText

from taleframe.decoding.transformer import Transformer
from taleframe.files import read_json
from taleframe.runtime.devices import Runtime
from taleframe.runtime.hub import fingerprint, megabytes_of
from taleframe.runtime.pretrained import load_frozen
from taleframe.storytellers.folder import Identity
from taleframe.storytellers.vlm.backbone import Backbone, PhotoEncoder, tokenizer_in
from taleframe.storytellers.vlm.settings import Preprocessing


def load(
    name: str, folder: Path, runtime: Runtime, preprocessing: Preprocessing | None = None
) -> Backbone[Transformer]:
    model = load_whole(name, folder, runtime)
    parts = model.model
    preprocessing = preprocessing or _preprocessing(folder)
    vision = (parts.vision_model, parts.connector)
    return Backbone(
        PhotoEncoder(name, partial(_look, *vision), fingerprint(*vision), preprocessing, runtime),
        Transformer(parts.text_model, model.lm_head),
        tokenizer_in(folder, name),
        Identity(fingerprint=fingerprint(parts), megabytes=megabytes_of(folder)),
    )


def load_whole(name: str, folder: Path, runtime: Runtime) -> Any:
    return load_frozen(AutoModelForImageTextToText, name, folder, runtime)


def _look(tower: nn.Module, connector: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
    return connector(tower(pixel_values=pixels).last_hidden_state)


def _preprocessing(folder: Path) -> Preprocessing:
    given = read_json(folder / "preprocessor_config.json")
    side = given.get("max_image_size", {}).get("longest_edge")
    values = {"side": side, "mean": given.get("image_mean"), "std": given.get("image_std")}
    return Preprocessing.parse(values, str(folder / "preprocessor_config.json"))
