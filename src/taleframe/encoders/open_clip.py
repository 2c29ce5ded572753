"""Encode photos and texts with the CLIP models that only open_clip has, such as the ResNet RN50x4."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from taleframe.errors import TaleframeError, first_line
from taleframe.files import digest
from taleframe.runtime.devices import Runtime
from taleframe.runtime.hub import fingerprint
from taleframe.text import one_line

SCHEME = "open_clip:"
_FORM = (
    f"Write {SCHEME}ARCHITECTURE/WEIGHTS, where WEIGHTS is one of open_clip's tags or a .safetensors file."
)


class OpenClip:
    batch_size = 16

    def __init__(self, name: str, runtime: Runtime, preprocessing: Mapping[str, Any] | None = None) -> None:
        try:
            import open_clip
        except (ImportError, RuntimeError) as error:  # a torchvision for another torch raises the second
            raise TaleframeError(
                f"{name} needs open_clip ({first_line(error):.80}). Install taleframe[open-clip], "
                "or name a CLIP or a SigLIP of transformers."
            ) from None
        architecture, _, weights = name.removeprefix(SCHEME).partition("/")
        is_file = weights.endswith(".safetensors") and Path(weights).is_file()  # others would be unpickled
        if architecture not in open_clip.list_models() or not (
            is_file or weights in open_clip.list_pretrained_tags_by_model(architecture)
        ):
            raise TaleframeError(f"open_clip has no {name}. {_FORM}")
        try:
            model = open_clip.create_model(architecture, weights, require_pretrained=True)
        except Exception as error:  # it raises plain exceptions, and its HTTP library's
            raise TaleframeError(
                f"Cannot load {name}: {first_line(error):.100}. Connect once, or name a file. {_FORM}"
            ) from error
        own = json.loads(json.dumps(model.visual.preprocess_cfg))  # as a model folder holds it
        self.preprocessing: dict[str, Any] = own | dict(preprocessing or {})
        config = open_clip.transform.PreprocessCfg(**self.preprocessing)
        self._transform = open_clip.transform.image_transform_v2(config, is_train=False)
        self._tokenizer = open_clip.get_tokenizer(architecture)
        self._runtime = runtime
        self._model = model.to(runtime.device).requires_grad_(False).eval()
        self.name = f"{name} in {runtime.precision}"
        self.side = 2 * max(config.input_size[1:])  # the transform does the last halving
        self.width = int(open_clip.get_model_config(architecture)["embed_dim"])
        self.fingerprint = fingerprint(model)
        self.megabytes = round(4 * sum(weight.numel() for weight in model.parameters()) / 1e6)
        self.identity = digest([self.fingerprint, architecture, self.preprocessing, runtime.precision])

    def encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Return a unit vector for each picture."""
        return self._run(self._model.encode_image, torch.stack([self._transform(each) for each in pictures]))

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, padded or truncated to the encoder's length."""
        return list(self._tokenizer([one_line(text) for text in texts]).tolist())

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        """Return a unit vector for each text."""
        return self._run(self._model.encode_text, torch.tensor(self.tokenise(texts)))

    @torch.inference_mode()
    def _run(self, tower: Any, inputs: Tensor) -> Tensor:
        with self._runtime.autocast():
            return normalize(tower(inputs.to(self._runtime.device)).float().cpu(), dim=-1)
