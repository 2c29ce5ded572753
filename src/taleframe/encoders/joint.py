"""Choosing an image-text encoder by its name."""

from collections.abc import Mapping
from typing import Any

from taleframe.encoders.image_text import ImageText
from taleframe.encoders.open_clip import SCHEME, OpenClip
from taleframe.encoders.runtime import Runtime
from taleframe.encoders.store import JointEncoder


def load_joint(
    name: str,
    runtime: Runtime,
    remedy: str,
    megabytes: int | None = None,
    preprocessing: Mapping[str, Any] | None = None,
) -> JointEncoder:
    """A CLIP or a SigLIP of transformers, or `open_clip:ARCHITECTURE/WEIGHTS`.

    `preprocessing` is what a model folder recorded, and holds over the encoder's own.
    """
    if name.startswith(SCHEME):
        return OpenClip(name, runtime, preprocessing)
    return ImageText(name, runtime, remedy, megabytes, preprocessing)
