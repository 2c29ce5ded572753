"""Where a model runs, and in what precision."""

import os
from dataclasses import dataclass, replace

import torch

from taleframe.errors import TaleframeError, first_line, one_of
from taleframe.runtime.processes import SINGLE_PROCESS, Processes

# With the type of the tensors that a model takes and gives.
PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "int8": torch.float32}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    processes: Processes = SINGLE_PROCESS

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    def autocast(self) -> torch.autocast:
        """Mixed precision, for weights that stay in float32."""
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == "bfloat16")

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "float32", *, has_int8: bool = False) -> "Runtime":
        """`auto` is the fastest: int8 if the work `has_int8`, else bfloat16 unless it would be emulated."""
        where = _device(device.strip().lower())
        precision = one_of("precision", precision, ("auto", *PRECISIONS))
        if precision == "int8" and device.strip().lower() == "auto":
            where = torch.device("cpu")
        has_int8 &= where.type == "cpu"
        if precision == "auto":
            precision = "int8" if has_int8 else "bfloat16" if _has_bfloat16(where) else "float32"
        if precision == "int8" and not has_int8:
            raise TaleframeError("int8 is only for telling with vlm on a CPU. Choose float32 or bfloat16.")
        return cls(where, precision)

    def distributed(self) -> "Runtime":
        """With any other processes that were launched for the same command."""
        return replace(self, processes=Processes.launched(self.device))


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # a launcher gives each process its own GPU
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise TaleframeError(
            f"Cannot use the device {name!r} ({first_line(error):.80}). Choose auto, cpu, cuda or mps."
        ) from None
    return torch.device(name)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # torch has no public form of this
    return bool(device.type == "cpu" and native and native())
