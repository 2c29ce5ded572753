"""What the metrics that run a model share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from more_itertools import chunked

from taleframe.errors import TaleframeError
from taleframe.metrics import LABELS
from taleframe.metrics.base import Evaluation, Measured, Options, Statistics
from taleframe.progress import progress
from taleframe.runtime.devices import Runtime
from taleframe.runtime.pretrained import TextModel

_PAIRS_AT_ONCE = 128

Pair = tuple[str, str]  # a reference and a story, in the reading form


@dataclass(frozen=True)
class Choice:
    """The model that a metric uses. No other is ever tried in its place."""

    metric: str
    name: str
    runtime: Runtime

    @classmethod
    def of(cls, metric: str, options: Options) -> Self:
        return cls(metric, options.models[metric], Runtime.choose(options.device, options.precision))

    @property
    def remedy(self) -> str:
        return f"Name a local copy or another model with --model {self.metric}=NAME."

    def signature(self, *details: str) -> str:
        name = Path(self.name).resolve().name if Path(self.name).is_dir() else self.name
        return f"{self.metric}:{','.join([name, *details, self.runtime.precision, self.runtime.device.type])}"

    def load(self, kind: Any, *, head: str = "", **tokenizer_options: Any) -> TextModel:
        """`head` says what the model must have been trained as, where its own class matters."""
        loaded = TextModel.load(kind, self.name, self.runtime, self.remedy, **tokenizer_options)
        if head and type(loaded.model).__name__ not in (loaded.model.config.architectures or []):
            raise TaleframeError(f"{self.name} is not {head}. {self.remedy}")
        return loaded


def by_pairs(
    evaluation: Evaluation,
    metric: str,
    score: Callable[[Sequence[Pair]], Iterator[tuple[float, bool]]],
    combine: Callable[[list[float]], float | list[float]],
    *,
    scale: float,
    signature: str,
) -> Measured:
    """Score each story against each of its references. `score` also says whether it had to cut the pair."""
    pairs = [
        [[(text.reading, item.story.reading) for text in item.references] for item in system.items]
        for system in evaluation.systems
    ]
    place: dict[str, int] = {}  # an item's pairs go together, so that its texts are encoded once
    listed = [
        (place.setdefault(item.id, len(place)), pair)
        for system, own in zip(evaluation.systems, pairs, strict=True)
        for item, each in zip(system.items, own, strict=True)
        for pair in each
    ]
    distinct = list(dict.fromkeys(pair for _, pair in sorted(listed)))
    found: dict[Pair, tuple[float, bool]] = {}
    with progress(LABELS[metric], len(distinct)) as advance:
        for some in chunked(distinct, _PAIRS_AT_ONCE):
            found |= zip(some, score(some), strict=True)
            advance(len(some))
    return [
        {
            metric: Statistics.mean(
                (combine([found[pair][0] for pair in each]) for each in own),
                scale,
                cut=sum(any(found[pair][1] for pair in each) for each in own),
                signature=signature,
            )
        }
        for own in pairs
    ]
