"""A run: one recipe trained on one data set, in a folder that is also a model folder."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from taleframe.encoders.runtime import Runtime
from taleframe.encoders.store import FeatureStore
from taleframe.errors import TaleframeError, a_few
from taleframe.files import digest, exclusive, read_json, remove_drafts, write_atomically
from taleframe.progress import log
from taleframe.storytellers import storyteller_class
from taleframe.storytellers.base import Storyteller
from taleframe.storytellers.folder import CONFIG, WEIGHTS, ModelFolder
from taleframe.training.data import Looker, train_and_validation
from taleframe.training.loop import CHECKPOINT, LOG, Trainer
from taleframe.training.recipe import Recipe
from taleframe.training.toml import flat
from taleframe.version import __version__

FORMAT_VERSION = 1
RECORD = "run.json"


def train(recipe: Recipe, data: Path, out: Path, runtime: Runtime, features: Path | None) -> None:
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "recipe": recipe.model_dump(mode="json"),
        "precision": runtime.precision,
        "device": runtime.device.type,
    }
    earlier = _earlier_record(out, record)
    stories = train_and_validation(data)
    with exclusive(out / RECORD):
        remove_drafts(out)
        torch.manual_seed(recipe.train.seed)
        storyteller = storyteller_class(recipe.kind).create(recipe.model, runtime)
        needs_start = recipe.train.blend < 1 or not (out / CHECKPOINT).exists()
        record["start"] = earlier and earlier.get("start")
        if recipe.train.start_from and needs_start:
            record["start"] = _start_from(ModelFolder.find(recipe.train.start_from), recipe.kind, storyteller)
        with storyteller.using(FeatureStore.on_disk(storyteller.encoder, features)) as store:
            look = Looker(store)
            plan = storyteller.plan(*stories, look, recipe.data, recipe.train.epochs, recipe.train.seed)
            counts = (f"{count:,}" for count in look.counts.values())
            log.info("Stories in use: %s with photos, %s with captions in their place.", *counts)
            record["stories"] = look.counts
            record["examples"] = digest([(stage.examples, stage.validation) for stage in plan.stages])
            record["encoder"] = f"{storyteller.encoder.name} [{storyteller.encoder.identity}]"
            if earlier:
                _require_same_inputs(out, earlier, record)
            if needs_start:
                storyteller.calibrate(plan, recipe.data, adopted=bool(recipe.train.start_from))
            blended = _blending(storyteller, recipe.train.blend)
            write_atomically(out / RECORD, json.dumps(record, indent=2) + "\n")
            folder = ModelFolder(out, recipe.kind, recipe.decoding, storyteller.config())
            Trainer(storyteller, recipe.train, runtime, out, lambda: folder.write(blended())).fit(plan)


def _blending(storyteller: Storyteller, share: float) -> Callable[[], Mapping[str, torch.Tensor]]:
    """Weights part of the way from these to the trained ones, which forget less (Wortsman et al., 2022)."""
    if share == 1:
        return storyteller.weights
    start = {name: weight.detach().clone() for name, weight in storyteller.weights().items()}
    return lambda: {name: start[name].lerp(weight, share) for name, weight in storyteller.weights().items()}


def _earlier_record(out: Path, record: Mapping[str, Any]) -> dict[str, Any] | None:
    """The record of the run to resume. It refuses, before any slow work, to overwrite another."""
    if not (out / RECORD).exists():
        if taken := [name for name in (CONFIG, WEIGHTS, CHECKPOINT, LOG) if (out / name).exists()]:
            raise TaleframeError(
                f"{out} is not a run, and its {taken[0]} would be lost. Choose another --out."
            )
        return None
    earlier = read_json(out / RECORD)
    if earlier.get("format_version") != FORMAT_VERSION:
        raise TaleframeError(f"{out} is a run of format {earlier.get('format_version')}. Upgrade Taleframe.")
    if not any((out / name).exists() for name in (CHECKPOINT, WEIGHTS)):
        return None  # it stopped before it had anything to lose
    before, now = (flat(each["recipe"] | {"precision": each["precision"]}) for each in (earlier, record))
    moved = (start := now["train.start_from"]) and start != before["train.start_from"]
    if moved and ModelFolder.find(start).fingerprint() == earlier.get("start"):
        before["train.start_from"] = start
    if changes := [f"{key} was {value!r}" for key, value in before.items() if now.get(key) != value]:
        raise TaleframeError(
            f"{out} holds a run with other settings: {a_few(changes)}. "
            "Repeat them to resume, or choose another --out."
        )
    return earlier


def _require_same_inputs(out: Path, earlier: Mapping[str, Any], record: Mapping[str, Any]) -> None:
    if earlier["encoder"] != record["encoder"]:
        raise TaleframeError(
            f"{out} was trained on features from {earlier['encoder']}, but these are from "
            f"{record['encoder']}. Choose another --out."
        )
    if earlier["examples"] != record["examples"]:
        raise TaleframeError(
            f"{out} was trained on other stories or photos. Restore them, or choose another --out."
        )


def _start_from(folder: ModelFolder, kind: str, storyteller: Storyteller) -> str:
    """Returns the start's fingerprint."""
    if folder.kind != kind:
        raise TaleframeError(
            f"A {kind} model cannot start from a {folder.kind} one. Change train.start_from."
        )
    storyteller.require_compatible(folder.config)
    storyteller.adopt(folder.weights())
    return folder.fingerprint()
