"""Encode photos with an ImageNet ResNet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import ResNetModel

from taleframe.files import digest
from taleframe.runtime.devices import Runtime
from taleframe.runtime.hub import fingerprint, megabytes_of
from taleframe.runtime.pretrained import load_frozen, load_processor


class ResNet:
    batch_size = 16

    def __init__(
        self, name: str, folder: Path, runtime: Runtime, preprocessing: Mapping[str, Any] | None
    ) -> None:
        self._model = load_frozen(ResNetModel, name, folder, runtime)
        self._runtime = runtime
        self._processor, self.preprocessing, given = load_processor(name, folder, preprocessing)
        self.name = f"{name} in {runtime.precision}"
        self.side = 2 * max(filter(None, dict(self._processor.size).values()))  # it does the last halving
        self.fingerprint = fingerprint(self._model)
        self.megabytes = megabytes_of(folder)
        self.identity = digest([self.fingerprint, given, runtime.precision])
        self.width = int(self._model.config.hidden_sizes[-1])

    @torch.inference_mode()
    def encode(self, pictures: Sequence[Image.Image]) -> Tensor:
        """Return each picture's last feature map, averaged over space and not normalised."""
        pixels = self._processor(images=list(pictures), return_tensors="pt")["pixel_values"]
        pooled: Tensor = self._model(pixels.to(self._runtime.device, self._runtime.dtype)).pooler_output
        return pooled.flatten(1).float()
