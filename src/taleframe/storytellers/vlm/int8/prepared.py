"""A storyteller's graphs in the user's cache. With them, telling needs no transformers."""

import hashlib
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import platformdirs
import safetensors.torch
import torch
from filelock import FileLock
from torch import Tensor

from taleframe.encoders.hub import fingerprint
from taleframe.encoders.runtime import Runtime
from taleframe.errors import BackEndError, TaleframeError, first_line
from taleframe.files import digest, read_json
from taleframe.progress import log
from taleframe.storytellers.vlm import adapter
from taleframe.storytellers.vlm.backbone import Backbone, PhotoEncoder, tokenizer_in
from taleframe.storytellers.vlm.settings import Config

if TYPE_CHECKING:
    from taleframe.storytellers.vlm.int8.session import Language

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
        vision = session.Vision(folder / _VISION)
        language = session.Language(folder / _LANGUAGE, folder / _EMBEDDINGS, about["cache_shape"])
        with suppress(OSError):
            folder.touch()
        encoder = PhotoEncoder(name, vision, frozen, stored.preprocessing, runtime)
        return Backbone(encoder, language, tokenizer, stored.base)

    # The runtime's errors share no class but Exception.
    try:
        from taleframe.storytellers.vlm.int8 import session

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
    from taleframe.storytellers.vlm import reference
    from taleframe.storytellers.vlm.int8 import export

    # In the precision that it is published in, which takes half the memory.
    model = reference.load_whole(name, base, Runtime(torch.device("cpu"), "bfloat16"))
    parts = model.model
    body = model.model.text_model
    stored.base.require(stored.model.base, name, fingerprint(parts))
    weigh = adapter.merged(body, stored.model, weights)
    log.warning("Preparing %s for this computer's CPU. This happens once.", name)
    folder.mkdir()
    export.write_vision(folder / _VISION, parts.vision_model, parts.connector, stored.preprocessing.side)
    export.write_language(folder / _LANGUAGE, body, model.lm_head, weigh)
    np.save(folder / _EMBEDDINGS, body.embed_tokens.weight.half().numpy())
    shape = (len(body.layers), body.config.num_key_value_heads, body.config.head_dim)
    (folder / _ABOUT).write_text(json.dumps({"cache_shape": shape}))
