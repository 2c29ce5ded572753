"""Compute the automatic scores of the stories that were rated."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from taleframe.errors import TaleframeError
from taleframe.metrics import LABELS
from taleframe.metrics.base import Item, Options
from taleframe.metrics.scoring import Scorer
from taleframe.metrics.systems import SystemBuilder
from taleframe.study.analysis import Measures
from taleframe.study.folder import Study, photo_path
from taleframe.study.material import SequenceStories
from taleframe.study.ratings import Rating


def material_of(folder: Path, study: Study) -> list[SequenceStories]:
    """Return a stored study's sequences in the form that `material.gather` gives."""
    return [
        SequenceStories(
            each.id,
            tuple(photo_path(folder, number) for number in each.photos),
            dict(zip(study.systems, each.stories, strict=True)),
            dict(zip(study.systems, each.scored, strict=True)),
            each.references,
            each.said,
        )
        for each in study.sequences
    ]


def measure(
    material: Sequence[SequenceStories], ratings: Sequence[Rating], metrics: Sequence[str], options: Options
) -> tuple[Measures, list[str]]:
    """Return each rated item's score on each metric, and a note for each metric that has no scores."""
    sequences = {each.sequence.casefold(): each.sequence for each in ratings}
    systems = {each.system.casefold(): each.system for each in ratings}
    rated = [each for each in material if each.id.casefold() in sequences]
    if not rated or not (names := [name for name in rated[0].scored if name.casefold() in systems]):
        raise TaleframeError(
            "The ratings name none of these stories. A system goes by its file's name, and a sequence by "
            "its lowest story id."
        )
    told = {name: [" ".join(each.scored[name]) for each in rated] for name in names}
    built = [
        replace(
            own, items=[_with_photos(i, own.name, each) for i, each in zip(own.items, rated, strict=True)]
        )
        for own in SystemBuilder(True, "split").from_strings(told, [each.references for each in rated], False)
    ]
    scorer = Scorer(metrics, options)
    settings = dict.fromkeys(("protocol", "split", "tok", "idf"), "")
    scores = scorer.summarise(built, scorer.measure(built), settings, 1, 0)
    found = {
        metric: {
            (sequences[each.id.casefold()], systems[system.name.casefold()]): value
            for system in scores.systems
            for each, value in zip(rated, system.scores[metric].items.values(), strict=True)
            if value is not None
        }
        for metric in metrics
    }
    notes = [f"No {LABELS[metric]}: {scores[metric].reason}" for metric in metrics if not found[metric]]
    return {metric: own for metric, own in found.items() if own}, notes


def _with_photos(item: Item, system: str, told: SequenceStories) -> Item:
    """Return the item with its photos, its own passages and the human passages for each photo."""
    story = replace(item.story, passages=told.scored[system]).split_among(told.photos)
    return replace(item, story=story, photos=told.photos, human_passages=told.human_passages)
