"""A run's whole state in one safetensors file, so that replacing it is atomic and nothing is unpickled."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from taleframe.errors import TaleframeError, first_line
from taleframe.files import write_atomically
from taleframe.storytellers.base import Epoch


@dataclass
class Position:
    """How far a run has come. Shuffles and dropout are seeded from it, so no generator's state is kept."""

    step: int = 0
    batch: int = 0  # batches done in the current epoch
    epochs: list[Epoch] = field(default_factory=list)
    best: dict[str, float] = field(default_factory=dict)  # the lowest validation cost of each stage
    costs: dict[str, list[float]] = field(default_factory=dict)  # and all of them, in order
    finished: bool = False


def save(
    path: Path, position: Position, weights: Mapping[str, Tensor], optimizer: torch.optim.Optimizer
) -> None:
    """Replace the checkpoint at `path` with this position, these weights and their optimiser state."""
    tensors = {f"weight/{name}": weight for name, weight in weights.items()}
    for name, weight in weights.items():
        tensors |= {f"{slot}/{name}": value for slot, value in optimizer.state.get(weight, {}).items()}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(tensors, {"position": json.dumps(asdict(position))}))


@torch.no_grad()
def restore(path: Path, weights: Mapping[str, Tensor], optimizer: torch.optim.Optimizer) -> Position:
    """Load a checkpoint into `weights` and `optimizer`, and return its position.

    The optimiser must hold those weights in that order.
    """
    slots = defaultdict[str, dict[str, Tensor]](dict)
    try:
        with safetensors.safe_open(path, "pt") as file:
            values = json.loads(file.metadata()["position"])
            for key in file.keys():  # noqa: SIM118 (it is not a dict)
                slot, _, name = key.partition("/")
                slots[name][slot] = file.get_tensor(key).clone()
        for name, weight in weights.items():
            weight.copy_(slots[name].pop("weight"))
    except (safetensors.SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise TaleframeError(
            f"{path} is damaged ({first_line(error)}). Remove it to train from the start."
        ) from None
    state = {index: slots[name] for index, name in enumerate(weights) if slots[name]}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return Position(**values | {"epochs": [Epoch(**epoch) for epoch in values["epochs"]]})
