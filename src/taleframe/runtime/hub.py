"""Finding a model's files: a folder, the local cache, and only then the Hugging Face Hub."""

import hashlib
from contextlib import suppress
from pathlib import Path

import torch
from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from taleframe.errors import TaleframeError, first_line
from taleframe.files import read_json
from taleframe.progress import log

# Weights come as safetensors only, so nothing is unpickled and no remote code is fetched.
_PATTERNS = ["config.json", "preprocessor_config.json", "tokenizer.json", "model*.safetensors*"]
# Except for the papers' metric models that were published in torch's format alone. They come only from their
# own Hub repositories, and torch reads them with its tensors-only loader.
_IN_TORCH_FORMAT = ("openai/clip-vit-base-patch32", "openai/clip-vit-base-patch16", "lucadiliello/BLEURT-20")
_TORCH_WEIGHTS = "pytorch_model.bin"


def fetch(
    name: str,
    *,
    needs: tuple[str, ...],
    also: tuple[str, ...] = (),
    remedy: str,
    megabytes: int | None = None,
) -> Path:
    """The folder of model `name`, with its weights, the files `needs`, and those of `also` that it has.

    A whole copy needs no network.
    """
    folder = Path(name).expanduser()
    patterns = [*_PATTERNS, *also]
    if name in _IN_TORCH_FORMAT and not folder.is_dir():
        patterns.append(_TORCH_WEIGHTS)
    if not folder.is_dir():
        with suppress(OSError, HFValidationError):
            cached = Path(snapshot_download(name, allow_patterns=patterns, local_files_only=True))
            if not _missing(cached, needs, patterns):
                return cached
        folder = _download(name, patterns, remedy, megabytes)
    if missing := _missing(folder, needs, patterns):
        raise TaleframeError(f"The model {name} has no {', '.join(missing)}. {remedy}")
    return folder


def fingerprint(*modules: torch.nn.Module) -> str:
    """Tell two models of one shape apart by a sample of each matrix.

    Model folders store the result, so it ignores precision and the names and order that a library gives.
    """
    matrices = (weight for module in modules for weight in module.parameters() if weight.dim() > 1)
    samples = (matrix.detach().flatten()[:1024].to("cpu", torch.bfloat16).float() for matrix in matrices)
    return hashlib.sha256(b"".join(sorted(sample.numpy().tobytes() for sample in samples))).hexdigest()[:16]


def megabytes_of(folder: Path) -> int:
    weights = [*folder.glob("model*.safetensors")] or folder.glob(_TORCH_WEIGHTS)
    return round(sum(file.stat().st_size for file in weights) / 1e6)


def _missing(folder: Path, needs: tuple[str, ...], patterns: list[str]) -> list[str]:
    index = folder / "model.safetensors.index.json"
    weights = (
        set(read_json(index).get("weight_map", {}).values()) if index.exists() else {"model.safetensors"}
    )
    if _TORCH_WEIGHTS in patterns and (folder / _TORCH_WEIGHTS).is_file():
        weights = set()
    return [name for name in (*needs, *sorted(weights)) if not (folder / name).is_file()]


def _download(name: str, patterns: list[str], remedy: str, megabytes: int | None) -> Path:
    try:
        HfApi().model_info(name, timeout=20)
        with disable_progress_bars():
            files = snapshot_download(name, allow_patterns=patterns, dry_run=True)
        megabytes = round(sum(file.file_size or 0 for file in files) / 1e6)
        log.warning("Downloading %s (%s MB). This happens once.", name, f"{megabytes:,}")
        return Path(snapshot_download(name, allow_patterns=patterns))
    except (HFValidationError, RepositoryNotFoundError):
        raise TaleframeError(f"{name} is neither a folder nor a model on the Hub. {remedy}") from None
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        size = f" ({megabytes:,} MB)" if megabytes else ""
        raise TaleframeError(f"Cannot download {name}{size}: {first_line(error):.70}. {remedy}") from error
