"""Checking a data set, training on it, telling it, and grids of all that."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from taleframe.api.arguments import load_teller, model_folder, optional_path
from taleframe.errors import TaleframeError, one_of
from taleframe.files import StrPath, prepare_output, user_path
from taleframe.story import Story

if TYPE_CHECKING:
    from taleframe.corpus.check import Report


def check(data: StrPath, *, quick: bool = False) -> "Report":
    """Count what a VIST folder or a stories file holds, and list what is missing or broken.

    `quick` reads only the photos' headers.
    """
    from taleframe import corpus
    from taleframe.album.decode import decode
    from taleframe.album.order import read_photo
    from taleframe.corpus.check import check

    return check(corpus.read(user_path(data)), read_photo if quick else lambda photo: decode(photo, 64))


def train(
    recipe: StrPath,
    *,
    data: StrPath,
    out: StrPath,
    overrides: Mapping[str, object] | None = None,
    device: str = "auto",
    precision: str = "float32",
    features: StrPath | None = None,
) -> Path:
    """Train a recipe, or carry on with it, and return the run folder, which `load` opens.

    `overrides` maps keys such as "train.epochs" to values.
    """
    from taleframe.runtime.devices import Runtime
    from taleframe.training import run
    from taleframe.training.recipe import read_recipe

    settings = read_recipe(recipe if isinstance(recipe, str) else user_path(recipe), overrides or {})
    runtime = Runtime.choose(device, precision).distributed()
    run.train(settings, user_path(data), user_path(out), runtime, optional_path(features))
    return user_path(out)


def generate(
    model: StrPath = "vlm",
    *,
    data: StrPath,
    out: StrPath,
    split: str | None = None,
    format: str = "jsonl",
    voice: str | None = None,
    decoder: str | None = None,
    decoding: Mapping[str, object] | None = None,
    seed: int = 0,
    captions: bool = False,
    limit: int | None = None,
    batch_size: int = 8,
    device: str = "auto",
    precision: str = "float32",
    base: StrPath | None = None,
    features: StrPath | None = None,
) -> list[Story]:
    """Tell every story of a data set into the stories file `out`. After a kill, the same call carries on.

    With `captions`, each photo's caption stands in for it. `limit` tells only the first stories.
    `format` "challenge" writes the submission format of the 2018 VIST challenge instead.
    """
    format = one_of("format", format, ("jsonl", "challenge"))
    data = user_path(data)
    out = user_path(out)
    if batch_size < 1 or (limit is not None and limit < 1):
        raise TaleframeError("The batch size and the limit must be 1 or more.")
    if out.exists() and not out.is_file():
        raise TaleframeError(f"{out} is not a file. Write the stories to a new file.")
    from taleframe.corpus import refuse_overwriting

    refuse_overwriting(out, [data])
    prepare_output(out)
    from taleframe.storytellers import generation
    from taleframe.storytellers.teller import decoding_for, voiced

    folder = model_folder(model)
    settings = decoding_for(folder, decoder, decoding or {})
    stories = generation.stories_to_tell(data, split, captions, limit)
    stories = [voiced(folder, story, voice) for story in stories]
    return generation.generate(
        load_teller(folder, device, precision, base, distributed=True),
        stories,
        out,
        settings,
        format=format,
        model=os.fspath(model),
        seed=seed,
        captions=captions,
        batch_size=batch_size,
        features=optional_path(features),
    )


def run_sweep(
    grid: StrPath,
    *,
    data: StrPath,
    out: StrPath,
    dry_run: bool = False,
    recipe: StrPath | None = None,
    start: StrPath | None = None,
    seeds: Iterable[int] | None = None,
    overrides: Mapping[str, object] | None = None,
    metrics: str | Iterable[str] | None = None,
    split: str = "test",
    from_captions: int = 0,
    batch_size: int = 32,
    device: str = "auto",
    precision: str = "float32",
    features: StrPath | None = None,
) -> str:
    """Train, tell and score a grid, or carry on with it, and return its report as Markdown.

    With `dry_run`, return the list of runs instead. `recipe`, `start`, `seeds` and `metrics` replace the
    grid's own. `overrides` changes every run, or narrows an axis to a value or a list of them.
    """
    if batch_size < 1 or from_captions < 0:
        raise TaleframeError("The batch size must be 1 or more, and the count of sequences 0 or more.")
    from taleframe.runtime.devices import Runtime
    from taleframe.sweep.grid import read_grid
    from taleframe.sweep.run import Sweep
    from taleframe.sweep.trials import trials_of

    given = {"recipe": recipe, "start": start, "seeds": seeds, "metrics": metrics}
    replaced = {
        k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items() if v is not None
    }
    found = read_grid(grid if isinstance(grid, str) else user_path(grid), replaced, overrides or {})
    trials = trials_of(user_path(data), split, from_captions)
    runtime = Runtime.choose(device, precision)
    sweep = Sweep(found, user_path(data), user_path(out), trials, runtime, optional_path(features))
    return sweep.listing() if dry_run else sweep.carry_out(batch_size)
