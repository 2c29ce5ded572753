"""One decoding loop for every storyteller: a stepper gives logits, filters forbid, a chooser picks."""

from typing import Literal

Decoder = Literal["greedy", "beam", "top-k", "nucleus", "contrastive"]
