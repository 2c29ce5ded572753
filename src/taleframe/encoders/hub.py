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


def fetch(name: str, *, needs: tuple[str, ...], remedy: str, megabytes: int | None = None) -> Path:
    """The folder of model `name`, with the files `needs` and its weights. A whole copy needs no network."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        with suppress(OSError, HFValidationError):
            cached = Path(snapshot_download(name, allow_patterns=_PATTERNS, local_files_only=True))
            if not _missing(cached, needs):
                return cached
        folder = _download(name, remedy, megabytes)
    if missing := _missing(folder, needs):
        raise TaleframeError(f"The model {name} has no {', '.join(missing)}. {remedy}")
    return folder


def fingerprint(*modules: torch.nn.Module) -> str:
    """Tell two models of one shape apart by a sample of each matrix.

    Model folders store the result, so it ignores precision and the names and order that a library gives.
    """
    matrices = (weight for module in modules for weight in module.parameters() if weight.dim() > 1)
    samples = (matrix.detach().flatten()[:1024].to("cpu", torch.bfloat16).float() for matrix in matrices)
    return hashlib.sha256(b"".join(sorted(sample.numpy().tobytes() for sample in samples))).hexdigest()[:16]


def _missing(folder: Path, needs: tuple[str, ...]) -> list[str]:
    index = folder / "model.safetensors.index.json"
    weights = (
        set(read_json(index).get("weight_map", {}).values()) if index.exists() else {"model.safetensors"}
    )
    return [name for name in (*needs, *sorted(weights)) if not (folder / name).is_file()]


def _download(name: str, remedy: str, megabytes: int | None) -> Path:
    try:
        HfApi().model_info(name, timeout=20)
        with disable_progress_bars():
            files = snapshot_download(name, allow_patterns=_PATTERNS, dry_run=True)
        megabytes = round(sum(file.file_size or 0 for file in files) / 1e6)
        log.warning("Downloading %s (%s MB). This happens once.", name, f"{megabytes:,}")
        return Path(snapshot_download(name, allow_patterns=_PATTERNS))
    except (HFValidationError, RepositoryNotFoundError):
        raise TaleframeError(f"{name} is neither a folder nor a model on the Hub. {remedy}") from None
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        size = f" ({megabytes:,} MB)" if megabytes else ""
        raise TaleframeError(f"Cannot download {name}{size}: {first_line(error):.70}. {remedy}") from error
