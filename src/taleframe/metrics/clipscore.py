"""CLIPScore and RefCLIPScore (Hessel et al., 2021), averaged over pairs of a photo and its own passage."""

from collections.abc import Iterable, Sequence

from taleframe.metrics.base import Evaluation, Item, Measured, Statistics
from taleframe.metrics.grounding import NO_PHOTOS, Grounding
from taleframe.text import reading_form

_WEIGHT = 2.5
_UNDEFINED_IF = f"the story does not have one passage for each photo, or {NO_PHOTOS}"


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    (name,) = names
    with_references = name == "refclipscore"

    def texts_of(item: Item) -> list[str]:
        human = [passage for each in item.human_passages for passage in each if with_references]
        return _prompts([*item.story.passages, *human]) if _is_split(item) else []

    grounding = Grounding(name, evaluation, texts_of)
    return [
        {
            name: Statistics.mean(
                (_scores(grounding, item, with_references) for item in system.items),
                undefined_if=_UNDEFINED_IF,
                truncated=grounding.truncated(system.items),
                signature=grounding.signature,
            )
        }
        for system in evaluation.systems
    ]


def _is_split(item: Item) -> bool:
    return len(item.story.passages) == len(item.photos)


def _prompts(passages: Iterable[str]) -> list[str]:
    return [f"A photo depicts {reading_form(passage, was_cased=True)}" for passage in passages]


def _scores(grounding: Grounding, item: Item, with_references: bool) -> list[float]:
    """Return a score for each passage, or none if the item lacks photos or is not split by photo."""
    if not (grounding.has_vectors(item) and _is_split(item)):
        return []
    passages = grounding.texts(_prompts(item.story.passages))
    scores: list[float] = (_WEIGHT * (passages * grounding.photos(item.photos)).sum(1).clamp(min=0)).tolist()
    if not with_references:
        return scores
    means = []
    for score, passage, human in zip(scores, passages, item.human_passages, strict=True):
        if human:
            closest = max(0.0, float((grounding.texts(_prompts(human)) @ passage).max()))
            means.append(2 * score * closest / (score + closest) if score else 0.0)
    return means
