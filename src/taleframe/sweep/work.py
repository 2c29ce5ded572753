"""One run of a grid: training it, checking that it sees, and telling each trial with it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from taleframe.encoders.store import FeatureStore
from taleframe.files import digest, read_json, write_atomically
from taleframe.progress import log
from taleframe.runtime.devices import Runtime
from taleframe.story import Story
from taleframe.storytellers import generation
from taleframe.storytellers.folder import ModelFolder
from taleframe.storytellers.teller import Teller, voiced
from taleframe.sweep import shuffle_test
from taleframe.sweep.cells import Cell, Run
from taleframe.sweep.trials import Trial
from taleframe.training import run as training

SUMMARY = "summary.json"  # a run has it once it is trained and checked


def stories_of(cell: Cell, trial: Trial, key: str) -> Path:
    told = digest([cell.decoding.model_dump(exclude_defaults=True), key])[:8]
    return cell.run.folder / "stories" / f"{trial.name}-{cell.decoding.decoder}-{told}.jsonl"


@dataclass(frozen=True)
class Work:
    data: Path
    validation: Sequence[Story]
    trials: Sequence[tuple[Trial, str]]  # each with its stories' fingerprint
    runtime: Runtime
    features: Path | None

    def finish(self, run: Run, cells: Sequence[Cell], batch_size: int) -> None:
        teller = cache(lambda: Teller(ModelFolder.find(run.folder), self.runtime, None))
        if not (run.folder / SUMMARY).exists():
            training.train(run.recipe, self.data, run.folder, self.runtime, self.features)
            storyteller = teller().storyteller
            with storyteller.using(FeatureStore.on_disk(storyteller.encoder, self.features)) as store:
                seen = shuffle_test.measure(teller(), self.validation, store)
            summary = {
                "stories": read_json(run.folder / training.RECORD)["stories"],
                "sight": seen and asdict(seen),
            }
            write_atomically(run.folder / SUMMARY, json.dumps(summary, indent=2) + "\n")
        for cell in cells:
            for trial, key in self.trials:
                if not (file := stories_of(cell, trial, key)).exists():
                    log.info("Telling from %s: %s", trial.name, cell.row.name)
                    generation.generate(
                        teller(),
                        [voiced(teller().folder, story, None) for story in trial.stories],
                        file,
                        cell.decoding,
                        format="jsonl",
                        model=str(run.folder),
                        seed=cell.seed,
                        captions=trial.captions,
                        batch_size=batch_size,
                        features=self.features,
                    )
