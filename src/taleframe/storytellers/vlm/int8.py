"""The int8 back end: SmolVLM as ONNX graphs, prepared once in the user's cache. It needs no transformers."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.torch
import torch
from torch import Tensor

from taleframe.decoding.stepping import Layers, Piece
from taleframe.errors import BackEndError, TaleframeError, first_line
from taleframe.files import digest, exclusive, read_json
from taleframe.progress import log
from taleframe.runtime.devices import Runtime
from taleframe.runtime.hub import fingerprint
from taleframe.storytellers.vlm import adapter
from taleframe.storytellers.vlm.settings import Config

_ABOUT = "about.json"
_VISION = "vision.onnx"
_LANGUAGE = "language.onnx"
_EMBEDDINGS = "embeddings.npy"
_REVISION = 2  # of the graphs: a change to them needs another
_VISION_REVISION = 1  # of the photos' vectors, which feature stores hold
_KEPT = 3  # models, of 0.6 GB each
_HIDDEN = -1e30  # in the attention mask; not infinite, since a padding position sees nothing


def load(name: str, base: Path, stored: Config, weights: dict[str, Tensor]) -> tuple["Vision", "Language"]:
    """Open the graphs of the SmolVLM in `base` with the adapter's `weights`, and prepare them if need be."""
    files = [
        (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(base.glob("model*.safetensors"))
    ]
    trained = hashlib.sha256(safetensors.torch.save(weights)).hexdigest()
    key = digest([_REVISION, str(base.resolve()), files, stored.model_dump(), trained])
    folder = platformdirs.user_cache_path("taleframe") / "int8" / key
    _import_runtime()  # first: without it, preparing would be in vain
    if loaded := _open_if_whole(folder, stored):
        return loaded
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with exclusive(folder.with_name("models"), wait=True):
            if loaded := _open_if_whole(folder, stored):  # another command has just made it
                return loaded
            _make_room(folder)
            try:
                _prepare(folder, name, base, stored, weights)
                return _open(folder, stored)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    except (OSError, _GraphError) as error:
        cause = first_line(error)
        raise BackEndError(
            f"Cannot prepare the int8 model, which needs 1 GB in {folder.parent}: {cause:.120}"
        ) from error


def _open(folder: Path, stored: Config) -> tuple["Vision", "Language"]:
    cache_shape = read_json(folder / _ABOUT)["cache_shape"]
    vision = Vision(folder / _VISION, digest([_VISION_REVISION, stored.base.fingerprint]))
    language = Language(folder / _LANGUAGE, folder / _EMBEDDINGS, cache_shape)
    with suppress(OSError):  # the cache may be read-only
        folder.touch()
    return vision, language


def _open_if_whole(folder: Path, stored: Config) -> tuple["Vision", "Language"] | None:
    if not os.path.isfile(folder / _ABOUT):  # noqa: PTH113 (Path's own raises where permission is denied)
        return None
    try:
        return _open(folder, stored)
    except (OSError, EOFError, KeyError, ValueError, TaleframeError, _GraphError) as error:
        log.warning(
            "The int8 model in %s is damaged (%.120s), so it is made again.", folder, first_line(error)
        )
        return None


def _make_room(folder: Path) -> None:
    """Remove this folder, and all others but the last used."""
    others = (each for each in folder.parent.iterdir() if each.is_dir() and each != folder)
    for old in [folder, *sorted(others, key=lambda each: -each.stat().st_mtime)[_KEPT - 1 :]]:
        shutil.rmtree(old, ignore_errors=True)


@torch.no_grad()
def _prepare(folder: Path, name: str, base: Path, stored: Config, weights: dict[str, Tensor]) -> None:
    """Write the graphs. `about.json` comes last, so a folder without it is not whole."""
    from taleframe.storytellers.vlm import int8_export, reference

    # In the precision that it is published in, which takes half the memory.
    model = reference.load_whole(name, base, Runtime(torch.device("cpu"), "bfloat16"))
    parts = model.model
    body = model.model.text_model
    stored.base.require(stored.model.base, name, fingerprint(parts))
    weigh = adapter.merged(body, stored.model, weights)
    log.warning("Preparing %s for this computer's CPU. This happens once.", name)
    folder.mkdir(exist_ok=True)
    int8_export.write_vision(folder / _VISION, parts.vision_model, parts.connector, stored.preprocessing.side)
    int8_export.write_language(folder / _LANGUAGE, body, model.lm_head, weigh)
    np.save(folder / _EMBEDDINGS, body.embed_tokens.weight.half().numpy())
    shape = (len(body.layers), body.config.num_key_value_heads, body.config.head_dim)
    (folder / _ABOUT).write_text(json.dumps({"cache_shape": shape}))


class _GraphError(Exception):
    """ONNX Runtime cannot load a graph. Its own errors share no class but `Exception`."""


class Session:
    """One graph in ONNX Runtime."""

    def __init__(self, path: Path) -> None:
        onnxruntime = _import_runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # done by hand
        options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores next
        options.log_severity_level = 4  # errors are raised as well
        self._path = path
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise _GraphError(first_line(error)) from error

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Session, (self._path,)

    def __call__(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        arrays = {name: tensor.contiguous().numpy() for name, tensor in inputs.items()}
        return list(map(torch.from_numpy, self._session.run(None, arrays)))


def _import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the import gives the machine an id, and reports it
    try:
        import onnxruntime
    except ImportError as error:
        raise BackEndError(
            f"The int8 model needs ONNX Runtime, which fails to load: {first_line(error):.120}"
        ) from error
    return onnxruntime


class Vision:
    """The vision tower and its connector."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self._session = Session(path)

    def __call__(self, pixels: Tensor) -> Tensor:
        return torch.stack([self._session({"pixels": picture})[0] for picture in pixels.split(1)])


class Language:
    """The language model, with the adapter merged in."""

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
        rows, new = positions.shape
        layers, heads, width = self._cache_shape
        fresh = mask[:, -new:]
        seen = mask[:, None, None] & torch.ones(new, mask.shape[1], dtype=torch.bool).tril(
            mask.shape[1] - new
        )
        given = {
            "inputs": inputs[fresh],
            "positions": positions[..., None].float(),
            "mask": torch.where(seen, 0.0, _HIDDEN),  # (rows, 1, new positions, all positions)
            "padding": (fresh.flatten().cumsum(0) - 1).clamp(min=0).view(rows, new),
            "unpadded": fresh.flatten().nonzero()[:, 0],
        }
        for number, (keys, values) in enumerate(past or [(torch.zeros(rows, heads, 0, width),) * 2] * layers):
            given |= {f"keys{number}": keys, f"values{number}": values}
        logits, hidden, *present = self._session(given)
        return logits, hidden, list(zip(present[::2], present[1::2], strict=True))
