"""Automatic scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from taleframe.api.arguments import optional_path
from taleframe.errors import TaleframeError, one_of
from taleframe.files import StrPath
from taleframe.metrics.results import Scores
from taleframe.story import Story

MAX_RESAMPLES = 100_000


def score(
    stories: StrPath | Iterable[StrPath | Story] | Mapping[str, Any],
    references: Iterable[str | Sequence[str]] | None = None,
    *,
    data: StrPath | None = None,
    split: str | None = None,
    protocol: str | None = None,
    metrics: str | Iterable[str] | None = None,
    subset: bool = False,
    baselines: bool = False,
    idf: str = "split",
    punctuation: bool = True,
    models: Mapping[str, StrPath] | None = None,
    resamples: int = 1000,
    seed: int = 0,
    timeout: float = 60,
    spice: StrPath | None = None,
    device: str = "auto",
    precision: str = "float32",
) -> Scores:
    """Score one system or several, with intervals, and a paired test of each against the first.

    With `data`, `stories` is a file, a list of files or a list of `Story`. Without it, `stories` is a list of
    strings, and `references[i]` is a string or a list of them for `stories[i]`. Either way, a mapping from
    names to systems gives several; with `data`, such a system may map ids to stories.
    `models` maps a metric to the model that replaces its paper's.
    """
    from taleframe import corpus
    from taleframe.metrics import metric_names, request
    from taleframe.metrics.base import Options
    from taleframe.metrics.protocols import Protocol, protocol_for
    from taleframe.metrics.scoring import Scorer
    from taleframe.metrics.systems import Builder

    if data is not None and references is not None:
        raise TaleframeError("Both `references` and `data` give the references. Leave one out.")
    if data is None and (split or subset):
        raise TaleframeError(
            "`split` and `subset` apply to a data set. Give it as `data`, or leave them out."
        )
    if not 0 < resamples <= MAX_RESAMPLES or not timeout > 0:
        raise TaleframeError(f"The resamples must be 1 to {MAX_RESAMPLES:,}, and the timeout over 0.")
    source = optional_path(data)
    names = metric_names(metrics)
    protocol = protocol_for(protocol, source)
    idf = one_of("idf source", idf, ("split", "evaluated"))
    options = Options(
        protocol=protocol,
        models=request.models_for(models or {}, names),
        timeout=timeout,
        spice=optional_path(spice),
        device=device,
        precision=precision,
    )
    scorer = Scorer(names, options)
    builder = Builder(punctuation, idf)
    if source:
        split, human = corpus.read_split(source, split, with_captions="caption-match" in names)
        items = Protocol(protocol, human)
        systems = builder.from_data(request.told_by(stories, items.ids), items, subset, baselines)
    else:
        systems = builder.from_strings(*request.strings_by(stories, references), baselines)
    tokens = "vist" if punctuation else "vist-no-punctuation"
    settings = {"protocol": protocol, "split": split or "none", "tok": tokens, "idf": idf}
    return scorer.summarise(systems, scorer.measure(systems), settings, resamples, seed, baselines=baselines)
