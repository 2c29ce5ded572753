"""A storyteller's graphs in the user's cache. With them, telling needs no transformers."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.torch
import torch
from filelock import FileLock
from torch import Tensor

from taleframe.decoding.stepping import Layers, Piece
from taleframe.errors import BackEndError, TaleframeError, first_line
from taleframe.files import digest, read_json
from taleframe.progress import log
from taleframe.runtime.devices import Runtime
from taleframe.runtime.hub import fingerprint
from taleframe.storytellers.vlm import adapter
from taleframe.storytellers.vlm.backbone import Backbone, PhotoEncoder, tokenizer_in
from taleframe.storytellers.vlm.settings import Config

_ABOUT = "about.json"
_VISION = "vision.onnx"
_LANGUAGE = "language.onnx"
_EMBEDDINGS = "embeddings.npy"
_REVISION = 1  # of the graphs: a change to them needs another
_KEPT = 3  # models, of 0.6 GB each


def load(
    name: str, base: Path, stored: Config, weights: dict[str, Tensor], runtime: Runtime
) -> Backbone["Language"]:
    """The base in that folder, with the adapter's `weights` merged in."""
    files = [
        (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(base.glob("model*.safetensors"))
    ]
    trained = hashlib.sha256(safetensors.torch.save(weights)).hexdigest()
    key = digest([_REVISION, str(base.resolve()), files, stored.model_dump(), trained])
    folder = platformdirs.user_cache_path("taleframe") / "int8" / key

    tokenizer = tokenizer_in(base, name)
    frozen = digest([_REVISION, stored.base.fingerprint])

    def opened() -> Backbone["Language"]:
        about = read_json(folder / _ABOUT)
        vision = Vision(folder / _VISION)
        language = Language(folder / _LANGUAGE, folder / _EMBEDDINGS, about["cache_shape"])
        with suppress(OSError):
            folder.touch()
        encoder = PhotoEncoder(name, vision, frozen, stored.preprocessing, runtime)
        return Backbone(encoder, language, tokenizer, stored.base)

    # The runtime's errors share no class but Exception.
    try:
        with suppress(Exception):  # it is absent or damaged
            return opened()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "lock"):
            with suppress(Exception):  # another command may just have made it
                return opened()
            _make_room(folder)
            _prepare(folder, name, base, stored, weights)
            return opened()
    except TaleframeError:
        raise
    except Exception as error:
        raise BackEndError(
            f"Cannot prepare the int8 model, which needs 1 GB in {folder.parent}: {first_line(error):.120}. "
            "--precision float32 does without it."
        ) from error


def _make_room(folder: Path) -> None:
    others = (each for each in folder.parent.iterdir() if each.is_dir() and each != folder)
    for old in [folder, *sorted(others, key=lambda each: -each.stat().st_mtime)[_KEPT - 1 :]]:
        shutil.rmtree(old, ignore_errors=True)


@torch.no_grad()
def _prepare(folder: Path, name: str, base: Path, stored: Config, weights: dict[str, Tensor]) -> None:
    """`about.json` comes last, so a folder without it is not whole."""
    from taleframe.storytellers.vlm import int8_export, reference

    # In the precision that it is published in, which takes half the memory.
    model = reference.load_whole(name, base, Runtime(torch.device("cpu"), "bfloat16"))
    parts = model.model
    body = model.model.text_model
    stored.base.require(stored.model.base, name, fingerprint(parts))
    weigh = adapter.merged(body, stored.model, weights)
    log.warning("Preparing %s for this computer's CPU. This happens once.", name)
    folder.mkdir()
    int8_export.write_vision(folder / _VISION, parts.vision_model, parts.connector, stored.preprocessing.side)
    int8_export.write_language(folder / _LANGUAGE, body, model.lm_head, weigh)
    np.save(folder / _EMBEDDINGS, body.embed_tokens.weight.half().numpy())
    shape = (len(body.layers), body.config.num_key_value_heads, body.config.head_dim)
    (folder / _ABOUT).write_text(json.dumps({"cache_shape": shape}))


_HIDDEN = -1e30  # not infinite, since a padding position sees nothing


class Session:
    def __init__(self, path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the import gives the machine an id, and reports it
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # done by hand
        options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores next
        options.log_severity_level = 4  # errors are raised as well
        self._path = path
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Session, (self._path,)

    def __call__(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        arrays = {name: tensor.contiguous().numpy() for name, tensor in inputs.items()}
        return list(map(torch.from_numpy, self._session.run(None, arrays)))


class Vision:
    def __init__(self, path: Path) -> None:
        self._session = Session(path)

    def __call__(self, pixels: Tensor) -> Tensor:
        return torch.stack([self._session({"pixels": picture})[0] for picture in pixels.split(1)])


class Language:
    def __init__(self, path: Path, embeddings: Path, cache_shape: tuple[int, int, int]) -> None:
        """`cache_shape` is the count of layers, that of their key heads, and a head's width."""
        self._session = Session(path)
        self._cache_shape = cache_shape
        self._embeddings = np.load(embeddings, mmap_mode="r")
        self.size = len(self._embeddings)

    def embed(self, pieces: Sequence[Piece]) -> list[Tensor]:
        found = (torch.tensor(self._embeddings[[p]]) if isinstance(p, int) else p.load() for p in pieces)
        return [each.float() for each in found]

    def advance(
        self, past: Layers, inputs: Tensor, positions: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Layers]:
        (rows, new) = positions.shape
        (layers, heads, width) = self._cache_shape
        fresh = mask[:, -new:]
        seen = mask[:, None, None] & torch.ones(new, mask.shape[1], dtype=torch.bool).tril(
            mask.shape[1] - new
        )
        given = {
            "inputs": inputs[fresh],
            "positions": positions[..., None].float(),
            "mask": torch.where(seen, 0.0, _HIDDEN),  # (rows, 1, new positions, all positions)
            "padding": (fresh.flatten().cumsum(0) - 1).clamp(min=0).view(rows, new),
            "real": fresh.flatten().nonzero()[:, 0],
        }
        for number, (keys, values) in enumerate(past or [(torch.zeros(rows, heads, 0, width),) * 2] * layers):
            given |= {f"keys{number}": keys, f"values{number}": values}
        logits, hidden, *present = self._session(given)
        return logits, hidden, list(zip(present[::2], present[1::2], strict=True))
