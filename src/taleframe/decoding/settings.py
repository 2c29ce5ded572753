"""Decoding settings. The defaults are those of Song, Paperno and Gatt (2024)."""

from functools import partial
from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from taleframe.decoding import Decoder
from taleframe.errors import one_of
from taleframe.settings import Settings


class Decoding(Settings):
    decoder: Annotated[Decoder, BeforeValidator(partial(one_of, "decoder", choices=get_args(Decoder)))] = (
        "greedy"
    )
    max_tokens: int = Field(default=30, ge=1, le=512)  # for one passage, its end token included
    min_tokens: int = Field(default=0, ge=0)
    temperature: float = Field(default=1.0, gt=0)
    beams: int = Field(default=5, ge=1, le=64)
    beam_no_repeat: int = Field(default=2, ge=0)  # beam search repeats no n tokens within a passage; 0 is off
    whole_story: bool = False  # the beams run on from one passage to the next, as TARN-VIST's do
    top_k: int = Field(default=50, ge=1)
    top_p: float = Field(default=0.9, gt=0, le=1)
    candidates: int = Field(default=5, ge=1, le=64)  # contrastive search's k
    alpha: float = Field(default=0.8, ge=0, le=1)  # and its weight on not resembling what came before
    # The rest are not in the paper, and would hide the degeneration that it measures.
    story_no_repeat: int = Field(default=0, ge=0)  # no n words twice in a story; 0 is off
    same_opening: int = Field(default=0, ge=0)  # at most n passages in a row open with one word; 0 is off
    whole_passages: bool = False  # every passage ends with closing punctuation, inside the limit
    one_sentence: bool = False  # and, with whole_passages, ends at its first
    guidance: float = Field(default=0.0, ge=0)  # how much to favour words that the photo makes likelier
