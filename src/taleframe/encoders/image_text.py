"""A CLIP or a SigLIP model: photos and texts as unit vectors in one space."""

from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from taleframe.encoders.hub import fingerprint
from taleframe.encoders.pretrained import TextModel, batches, loading, padded
from taleframe.encoders.runtime import Runtime
from taleframe.errors import TaleframeError
from taleframe.files import digest, read_json
from taleframe.progress import progress


class ImageText:
    def __init__(self, name: str, runtime: Runtime, remedy: str) -> None:
        self._loaded, self._runtime = TextModel.load(AutoModel, name, runtime, remedy), runtime
        self._model, folder = self._loaded.model, self._loaded.folder
        if (kind := self._model.config.model_type) not in ("clip", "siglip"):
            raise TaleframeError(f"{name} is a {kind} model, not a CLIP or a SigLIP. {remedy}")
        with loading(name, folder):
            self._processor = AutoImageProcessor.from_pretrained(
                folder, backend="pil", trust_remote_code=False
            )
        self.name = f"{name} in {runtime.precision}"
        self.side = 2 * int(
            self._model.config.vision_config.image_size
        )  # the processor does the last halving
        preprocessing = read_json(folder / "preprocessor_config.json")
        self.identity = digest([fingerprint(self._model), preprocessing, runtime.precision])

    @torch.inference_mode()
    def encode(self, picture: Image.Image) -> Tensor:
        pixels = self._processor(images=picture, return_tensors="pt")["pixel_values"]
        found = self._model.get_image_features(pixels.to(self._runtime.device, self._runtime.dtype))
        return normalize(found.pooler_output[0].float(), dim=-1)

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> tuple[Tensor, list[bool]]:
        """(texts, width), and whether each text was cut."""
        ids, cut = self._loaded.tokenise(texts)
        pad = self._loaded.tokenizer.pad_token_id
        if self._model.config.model_type == "siglip":  # which reads its last position, with no mask
            ids = [[*row, *[pad] * (self._loaded.limit - len(row))] for row in ids]
        vectors: dict[int, Tensor] = {}
        with progress("Reading sentences", len(ids)) as advance:
            for batch in batches([len(row) for row in ids]):
                tokens, mask = padded([ids[at] for at in batch], pad, self._runtime.device)
                found = self._model.get_text_features(input_ids=tokens, attention_mask=mask).pooler_output
                vectors |= zip(batch, normalize(found.float().cpu(), dim=-1), strict=True)
                advance(len(batch))
        return torch.stack([vectors[at] for at in range(len(ids))]), cut
