"""Recipes: TOML files that say what to train and how."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, create_model

from taleframe.decoding.settings import Decoding
from taleframe.errors import TaleframeError
from taleframe.settings import Settings
from taleframe.storytellers import storyteller_class
from taleframe.training.toml import locate, read_toml

PACKAGED = Path(__file__).parent / "recipes"


class Training(Settings):
    epochs: int = Field(default=1, ge=1)
    max_steps: int = Field(default=0, ge=0)  # 0 is no limit
    batch_size: int = Field(default=8, ge=1)
    learning_rate: float = Field(default=5e-4, gt=0)
    warmup_steps: int = Field(default=0, ge=0)
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    schedule_stretch: float = Field(
        default=1.0, ge=1
    )  # the decay is laid out for a run this many times as long
    epsilon: float = Field(default=1e-8, gt=0)  # AdamW's
    weight_decay: float = Field(default=0.0, ge=0)
    clip_norm: float = Field(default=1.0, ge=0)  # 0 is off
    validate_every: int = Field(default=0, ge=0)  # in steps, besides the end of each epoch; 0 is never
    checkpoint_every: int = Field(default=10, ge=1)
    start_from: str = ""  # a model whose trained weights to carry on from
    blend: float = Field(default=1.0, gt=0, le=1)  # the model is kept this far from its start to its end
    seed: int = Field(default=0, ge=0, lt=2**32)


class Recipe(Settings):
    """`model` and `data` take the types that the kind of storyteller gives them."""

    format_version: Literal[1] = 1
    kind: str
    model: Any
    data: Any
    train: Training = Training()
    decoding: Decoding = Decoding()


def read_recipe(source: str | Path, overrides: Mapping[str, object]) -> Recipe:
    values = _values(source)
    for key, value in overrides.items():
        *tables, name = key.strip().lower().split(".")
        table = values
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise TaleframeError(f"Cannot set {key}: {part} is not a table. Try train.epochs=2.")
        table[name] = value
    if "kind" not in values:
        raise TaleframeError(f'{source} names no storyteller. Begin it with kind = "vlm" or extends = "vlm".')
    kind = storyteller_class(str(values["kind"]))
    typed = create_model(
        "Recipe",
        __base__=Recipe,
        model=(kind.ModelSettings, kind.ModelSettings()),
        data=(kind.DataSettings, kind.DataSettings()),
    )
    return typed.parse(values | {"kind": values["kind"].strip().lower()}, f"The recipe {source}")


def _values(source: str | Path, within: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The file's tables, over those of the recipe that it `extends`."""
    path = locate(source, "recipe", PACKAGED, within[-1].parent if within else Path())
    if path.resolve() in within:
        raise TaleframeError(f"{path} extends itself. Remove that line.")
    values = read_toml(path)
    if "extends" not in values:
        return values
    merged = _values(str(values.pop("extends")), (*within, path.resolve()))
    for key, value in values.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged
