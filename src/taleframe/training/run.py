"""A run: one recipe trained on one data set, in a folder that is also a model folder."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from taleframe.encoders.store import FeatureStore
from taleframe.errors import TaleframeError, a_few, require_format
from taleframe.files import exclusive, read_journal, read_json, remove_drafts, write_atomically
from taleframe.progress import log
from taleframe.rewards.base import Setup
from taleframe.rewards.mixture import TOTAL, Mixture, check_rewards
from taleframe.runtime.devices import Runtime
from taleframe.settings import flat
from taleframe.story import has_photos
from taleframe.storytellers.base import Storyteller
from taleframe.storytellers.folder import CONFIG, WEIGHTS, ModelFolder, storyteller_class
from taleframe.training import reinforcement
from taleframe.training.data import StoryEncoder, fingerprint, train_and_validation
from taleframe.training.loop import CHECKPOINT, LOG, Trainer
from taleframe.training.objective import Likelihood, Objective
from taleframe.training.recipe import Recipe
from taleframe.version import __version__

FORMAT_VERSION = 1
RECORD = "run.json"
CURVES = "curves.svg"
FIRST_STAGE = "likelihood"


def train(recipe: Recipe, data: Path, out: Path, runtime: Runtime, features: Path | None) -> None:
    """Train `recipe` on `data` into the run folder `out`, or resume the run that is there.

    With both stages, the first is a whole run inside the folder, and the second starts from its best model.
    """
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "recipe": recipe.model_dump(mode="json"),
        "precision": runtime.precision,
        "device": runtime.device.type,
    }
    earlier = _earlier_record(out, record, type(recipe))
    stories = train_and_validation(data)
    processes = runtime.processes
    processes.require_alike(
        lambda: [(s.id, has_photos(s)) for own in stories for s in own], f"data in {data}"
    )
    processes.require_alike(lambda: [earlier, (out / CHECKPOINT).exists()], f"run in {out}")
    with processes.if_main(exclusive(out / RECORD)), ExitStack() as opened:
        if processes.is_main:
            remove_drafts(out)
        if recipe.train.epochs and recipe.reinforce.epochs:
            first = recipe.first_stage()
            recipe = recipe.second_stage(out / FIRST_STAGE)
            if not (out / CHECKPOINT).exists():
                check_rewards(recipe.reinforce, stories[0], runtime)
                log.info("Stage 1 of 2: likelihood.")
                train(first, data, out / FIRST_STAGE, runtime, features)
            log.info("Stage 2 of 2: reinforcement.")
        torch.manual_seed(recipe.train.seed)
        storyteller = storyteller_class(recipe.kind).create(recipe.model, runtime)
        schedule = recipe.train if recipe.train.epochs else recipe.reinforce
        needs_start = schedule.blend < 1 or not (out / CHECKPOINT).exists()
        record["start"] = earlier and earlier.get("start")
        if recipe.train.start_from and needs_start:
            record["start"] = _start_from(ModelFolder.find(recipe.train.start_from), recipe.kind, storyteller)
        elif earlier and recipe.train.start_from and "model" in earlier:
            storyteller.inherit(earlier["model"])
        store = opened.enter_context(FeatureStore(storyteller.encoder, features))
        storyteller.store = store
        encode = StoryEncoder(store, captions=storyteller.reads_captions)
        with store.sharing(processes):
            plan = storyteller.plan(*stories, encode, recipe.data, recipe.train.epochs, recipe.train.seed)
        counts = (f"{count:,}" for count in encode.counts.values())
        log.info("Stories in use: %s with photos, %s with captions in their place.", *counts)
        if reinforcing := not recipe.train.epochs:
            plan, albums = reinforcement.plan_from(plan, encode.photos_of, recipe.reinforce.epochs)
        record["stories"] = encode.counts
        record["examples"] = fingerprint(plan)
        record["candidates"] = recipe.reinforce.own_candidates() if reinforcing else ""
        record["encoder"] = f"{storyteller.encoder.name} [{storyteller.encoder.identity}]"
        record["model"] = storyteller.config()
        if earlier:
            _require_same_inputs(out, earlier, record)
        objective: Objective = Likelihood(storyteller, runtime, recipe.train)
        if reinforcing:
            mixture = Mixture(
                Setup(recipe.reinforce, *stories, list(albums.values()), runtime, opened, store)
            )
            objective = reinforcement.Reinforced(storyteller, recipe.reinforce, runtime, mixture, albums)
        elif needs_start:
            storyteller.calibrate(plan, recipe.data, adopted=bool(recipe.train.start_from))
        blended = _blending(storyteller, schedule.blend)
        processes.wait()  # until all have read the earlier record
        if processes.is_main:
            write_atomically(out / RECORD, json.dumps(record, indent=2) + "\n")
        processes.wait()
        processes.require_alike((out / RECORD).exists, f"run in {out}")
        folder = ModelFolder(out, recipe.kind, recipe.decoding, record["model"])
        Trainer(
            storyteller, objective, schedule, recipe.train.seed, runtime, out, lambda: folder.write(blended())
        ).fit(plan)
        if reinforcing and processes.is_main:
            _draw_curves(out, recipe.reinforce.rewards)
    processes.wait()  # a second stage reads what the main process wrote


def _draw_curves(out: Path, rewards: Iterable[str]) -> None:
    """Plot the logged rewards and losses into the run folder."""
    from taleframe.render import figures  # matplotlib is slow to import

    names = [TOTAL, *rewards, "bleu-4", "likelihood", "tokens"]
    write_atomically(out / CURVES, figures.curves(read_journal(out / LOG), names))


def _blending(storyteller: Storyteller, share: float) -> Callable[[], Mapping[str, torch.Tensor]]:
    """Return a function that gives the weights `share` of the way from the present to the trained ones.

    Such weights forget less (Wortsman et al., 2022).
    """
    if share == 1:
        return storyteller.weights
    start = {name: weight.detach().clone() for name, weight in storyteller.weights().items()}
    return lambda: {name: start[name].lerp(weight, share) for name, weight in storyteller.weights().items()}


def _earlier_record(out: Path, record: Mapping[str, Any], kind: type[Recipe]) -> dict[str, Any] | None:
    """Return the record of the run to resume, if any. Raise an error if `out` holds something else."""
    if not (out / RECORD).exists():
        if taken := [name for name in (CONFIG, WEIGHTS, CHECKPOINT, LOG) if (out / name).exists()]:
            raise TaleframeError(
                f"{out} is not a run, and its {taken[0]} would be lost. Choose another `out`."
            )
        return None
    earlier = read_json(out / RECORD)
    require_format(f"{out} is a run", earlier.get("format_version"), FORMAT_VERSION)
    if not any((out / name).exists() for name in (CHECKPOINT, WEIGHTS)):
        return None  # it stopped before it had anything to lose
    # Read again, so that a setting which is newer than the run has its default.
    began = kind.parse(earlier["recipe"], str(out / RECORD)).model_dump(mode="json")
    before = flat(began | {"precision": earlier["precision"]})
    now = flat(record["recipe"] | {"precision": record["precision"]})
    moved = (start := now["train.start_from"]) and start != before["train.start_from"]
    if moved and ModelFolder.find(start).fingerprint == earlier.get("start"):
        before["train.start_from"] = start
    keys = (key for key in before | now if not key.endswith(".recompute"))  # it changes no result
    if changes := [f"{k} was {before.get(k, 0)!r}" for k in keys if now.get(k) != before.get(k)]:
        raise TaleframeError(
            f"{out} holds a run with other settings: {a_few(changes)}. "
            "Repeat them to resume, or choose another `out`."
        )
    return earlier


def _require_same_inputs(out: Path, earlier: Mapping[str, Any], record: Mapping[str, Any]) -> None:
    """Raise an error if the run began with another encoder, other examples or other candidate topics."""
    if earlier["encoder"] != record["encoder"]:
        raise TaleframeError(
            f"{out} was trained on features from {earlier['encoder']}, but these are from "
            f"{record['encoder']}. Choose another `out`."
        )
    if earlier["examples"] != record["examples"]:
        raise TaleframeError(
            f"{out} was trained on other stories or photos. Restore them, or choose another `out`."
        )
    if earlier.get("candidates", "") != record["candidates"]:
        raise TaleframeError(
            f"{out} was rewarded for other candidates. Restore them, or choose another `out`."
        )


def _start_from(folder: ModelFolder, kind: str, storyteller: Storyteller) -> str:
    """Load the weights of the model in `folder` into `storyteller`, and return that model's fingerprint."""
    if folder.kind != kind:
        raise TaleframeError(
            f"A {kind} model cannot start from a {folder.kind} one. Change train.start_from."
        )
    storyteller.require_compatible(folder.config)
    storyteller.inherit(folder.config)
    storyteller.adopt(folder.weights())
    return folder.fingerprint
