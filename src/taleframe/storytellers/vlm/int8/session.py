"""Running the graphs that `export.py` wrote."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from taleframe.decoding.causal import Layers, Piece

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it gives the machine an id, and reports to Microsoft

import onnxruntime

_HIDDEN = -1e30  # not infinite, since a padding position sees nothing


class Session:
    def __init__(self, path: Path) -> None:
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
        self, past: Layers, inputs: Tensor, positions: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor, Layers]:
        (rows, new) = positions.shape
        (layers, heads, width) = self._cache_shape
        fresh = real[:, -new:]
        seen = real[:, None, None] & torch.ones(new, real.shape[1], dtype=torch.bool).tril(
            real.shape[1] - new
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
