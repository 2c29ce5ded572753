"""What a frozen encoder of photos or texts offers."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from PIL import Image


class Source(Protocol):
    """Any encoder."""

    @property
    def name(self) -> str:
        """Its name in messages."""

    @property
    def identity(self) -> str:
        """A digest of all that its vectors depend on: weights, preprocessing and precision."""


class Encoder(Source, Protocol):
    """An encoder of photos."""

    @property
    def side(self) -> int:
        """The shortest side that a picture must keep."""

    @property
    def batch_size(self) -> int:
        """How many pictures it takes at once."""

    def encode(self, pictures: Sequence[Image.Image]) -> torch.Tensor:
        """Return the pictures' vectors as (pictures, ...)."""


class PooledEncoder(Encoder, Protocol):
    """An encoder that gives a photo one vector."""

    @property
    def width(self) -> int: ...

    @property
    def fingerprint(self) -> str:
        """A digest of its weights alone."""

    @property
    def megabytes(self) -> int: ...

    @property
    def preprocessing(self) -> dict[str, Any]:
        """How a picture is cut and scaled, for a model folder to record."""


class TextEncoder(Source, Protocol):
    """An encoder of texts."""

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's tokens. A long text is cut to fit, and keeps its end token."""

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """Return unit vectors as (texts, width)."""


@runtime_checkable
class JointEncoder(PooledEncoder, TextEncoder, Protocol):
    """An encoder that gives photos and texts unit vectors in one space."""
