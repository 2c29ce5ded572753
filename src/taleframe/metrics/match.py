"""Album match: the share of sentences whose closest photo, of all that are scored, is in their own story.

`caption-match` is the same with each photo's caption in its place.
"""

from collections.abc import Sequence

from taleframe.metrics.base import Evaluation, Item, Measured, Statistics, System
from taleframe.metrics.grounding import Grounding


def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    (name,) = names
    grounding = Grounding(name, evaluation, _sentences, by_captions=name == "caption-match")
    return [{name: _statistics(grounding, system)} for system in evaluation.systems]


def _sentences(item: Item) -> list[str]:
    return item.story.sentences


def _statistics(grounding: Grounding, system: System) -> Statistics:
    photos = list(
        dict.fromkeys(p for item in system.items if grounding.has_vectors(item) for p in item.photos)
    )
    vectors = grounding.photos(photos) if photos else None

    def hits(item: Item) -> list[float]:
        if (
            vectors is None
            or not (grounding.has_vectors(item) and _sentences(item))
            or len({*item.photos}) == len(photos)
        ):
            return []
        closest = (grounding.texts(_sentences(item)) @ vectors.T).argmax(1).tolist()
        return [float(photos[at] in item.photos) for at in closest]

    signature = f"{grounding.signature},{len(photos)}-photos"  # it falls as they grow
    undefined_if = f"the story is empty, no other story has other photos, or {grounding.undefined_if}"
    return Statistics.mean(
        map(hits, system.items),
        undefined_if=undefined_if,
        truncated=grounding.truncated(system.items),
        signature=signature,
    )
