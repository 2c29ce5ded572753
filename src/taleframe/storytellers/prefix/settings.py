"""The `prefix` storyteller's tables in a recipe, and its part of a model folder's config.

The defaults are the paper's.
"""

from typing import Any, Literal

from pydantic import Field

from taleframe.settings import Settings
from taleframe.storytellers.folder import Identity, StoredConfig


class ModelSettings(Settings):
    encoder: str = "open_clip:RN50x4-quickgelu/openai"
    language: str = "openai-community/gpt2-xl"
    context: Literal["none", "before", "after"] = "before"
    context_length: int = Field(default=1, ge=1)  # in passages
    prefix_length: int = Field(default=20, ge=1, le=256)
    layers: int = Field(default=8, ge=0, le=64)  # with none, the mapping network is its first affine map
    heads: int = Field(default=8, ge=1)
    width: int = Field(default=0, ge=0, le=8192)  # inside the mapping network; 0 is the language model's
    temperature: float = Field(default=0.1, gt=0)  # of the contrastive loss
    # The rest are not in the paper.
    # The length of a vector as the mapping network reads it. Under Adam, it sets how fast the first map's
    # weights move beside its bias.
    input_scale: float = Field(default=1.0, gt=0)
    noise: float = Field(default=0.0, ge=0)  # the length of the noise on a caption's unit vector, in training
    memory: int = Field(default=0, ge=0, le=100_000)  # caption clusters onto which a photo is projected
    memory_share: float = Field(default=1.0, ge=0, le=1)  # the projection's weight beside the photo's own
    blind_share: float = Field(default=0.0, ge=0, lt=1)  # photos hidden in training, for guidance
    mark_ending: bool = False  # the last passage's prefix has a learnt offset
    for_readers: bool = False  # learn tidy passages told as "we", and never write a placeholder


class DataSettings(Settings):
    curriculum: bool = True
    begin_with: Literal["captions", "stories"] = "captions"
    caption_epochs: int = Field(default=2, ge=1)  # at most, in a row
    contrast_from: int = Field(default=6, ge=0)  # the last stage takes the epochs from this one on
    contrast_weight: float = Field(default=0.3, ge=0)
    # The rest are not in the paper. A count of 0 means all.
    stories: int = Field(default=0, ge=0)  # drawn at random, the same for every seed
    passages: int = Field(default=0, ge=0)  # the best told of those stories' passages
    epoch_examples: int = Field(default=0, ge=0)  # an epoch takes the next so many
    validation_stories: int = Field(default=0, ge=0)
    title_share: float = Field(default=0.0, ge=0, le=1)  # untitled stories that get their topic as a title
    warm_start: bool = False  # begin with a least-squares map from vectors to their passages' words


class Config(StoredConfig):
    model: ModelSettings
    encoder: Identity
    language: Identity
    preprocessing: dict[str, Any]
