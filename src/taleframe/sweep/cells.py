"""What a grid comes to: the runs to train, and for each row and seed the run and its decoding.

A run's folder is named for what decides its weights. Rows that differ only in decoding so share it, and
so do grids that share a folder. A likelihood stage is a run of its own, for rows that differ only in
reinforcement to share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from taleframe.decoding.settings import Decoding
from taleframe.errors import TaleframeError
from taleframe.files import digest, read_json
from taleframe.story import Story
from taleframe.storytellers.folder import ModelFolder, storyteller_class
from taleframe.sweep.grid import START, Grid, Row
from taleframe.training.recipe import Recipe, read_recipe
from taleframe.training.run import RECORD


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    start: "Run | None"  # to be trained first


@dataclass(frozen=True)
class Cell:
    row: Row
    seed: int
    run: Run
    decoding: Decoding


def cells_of(grid: Grid, out: Path, inputs: object) -> list[Cell]:
    """`inputs` is all that a run depends on besides its recipe and its start."""

    def run(recipe: Recipe, start: Run | None = None) -> Run:
        if not recipe.reinforce.epochs:
            recipe = recipe.first_stage()
        elif recipe.train.epochs:
            start = run(recipe.first_stage(), start)
            recipe = recipe.second_stage(start.folder.resolve())
        origin = start.folder.name if start else ""
        if not origin and recipe.train.start_from:
            origin = ModelFolder.find(recipe.train.start_from).fingerprint
        origin += recipe.reinforce.own_candidates()
        # Without defaults, so that a setting which a later release adds renames nothing.
        settings = recipe.model_dump(
            mode="json", exclude_defaults=True, exclude={"train": {"start_from"}, "decoding": True}
        )
        folder = out / "runs" / digest([settings, origin, inputs])[:10]
        if (folder / RECORD).exists():  # it can resume only with the default decoding that it began with
            began = read_json(folder / RECORD)["recipe"]["decoding"]
            recipe = recipe.model_copy(update={"decoding": Decoding.parse(began, str(folder / RECORD))})
        return Run(folder, recipe, start)

    start = run(read_recipe(grid.file.start, {})) if grid.file.start else None
    cells = []
    for row in grid.rows:
        changes = dict(row.changes)
        if not isinstance(may_start := changes.pop(START, True), bool):
            raise TaleframeError(
                "Among a run's settings, `start` is true or false. Name the recipe with --start."
            )
        decoding = read_recipe(grid.file.recipe, changes).decoding
        training = {key: value for key, value in changes.items() if not key.startswith("decoding.")}
        if origin := start if may_start else None:
            _require_fit(origin.recipe, read_recipe(grid.file.recipe, training))
            training["train.start_from"] = str(origin.folder.resolve())
        for seed in grid.file.seeds:
            recipe = read_recipe(grid.file.recipe, training | {"train.seed": seed})
            cells.append(Cell(row, seed, run(recipe, origin), decoding))
    return cells


def _require_fit(start: Recipe, recipe: Recipe) -> None:
    """Now, and not after the start has trained."""
    pairs = {"kind": (start.kind, recipe.kind)}
    for key in storyteller_class(recipe.kind).shared_with_start if start.kind == recipe.kind else ():
        pairs[f"model.{key}"] = getattr(start.model, key), getattr(recipe.model, key)
    for key, (theirs, ours) in pairs.items():
        if theirs != ours:
            raise TaleframeError(
                f"A run has {key} = {ours}, but the shared start has {theirs}. "
                "Give --start a recipe that agrees with it, or leave the start out."
            )


def fingerprint(stories: Sequence[Story]) -> str:
    """Of what a model reads, wherever the data set lies. A photo goes by its name and size."""
    return digest(
        [
            [s.id, s.album_id, s.title, s.description, s.topic, s.voice, s.sentences, s.captions]
            + [(photo.name, photo.is_file() and photo.stat().st_size) for photo in s.photos]
            for s in stories
        ]
    )
