"""Automatic scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from annotated_types import Gt, Interval

from taleframe.api.arguments import checked
from taleframe.errors import TaleframeError
from taleframe.files import StrPath, optional_path
from taleframe.metrics.results import Scores
from taleframe.runtime import Precision
from taleframe.story import Story

MAX_RESAMPLES = 100_000


@checked
def score(
    stories: Annotated[
        StrPath | Iterable[StrPath | Story] | Story | Mapping[Any, Any], "Give files or a list of strings"
    ],
    references: "Iterable[str | Sequence[str]] | None" = None,
    *,
    data: StrPath | None = None,
    split: str | None = None,
    protocol: Literal["album", "sequence"] | None = None,
    metrics: str | Iterable[str] | None = None,
    subset: bool = False,
    baselines: bool = False,
    idf: Literal["split", "evaluated"] = "split",
    punctuation: bool = True,
    models: Mapping[str, StrPath] | None = None,
    resamples: Annotated[int, Interval(ge=1, le=MAX_RESAMPLES), f"Give 1 to {MAX_RESAMPLES:,}"] = 1000,
    seed: int = 0,
    timeout: Annotated[float, Gt(0)] = 60,
    spice: StrPath | None = None,
    device: str = "auto",
    precision: Precision = "float32",
) -> Scores:
    """Score one system or several, with intervals, and a paired test of each against the first.

    Args:
        stories: With `data`: a file, a list of files or a list of `Story`. Without it: a list of strings.
            A mapping from names to systems gives several; with `data`, such a system may map ids to stories.
        references: Without `data`: for each story, a string or a list of them.
        data: A VIST folder or a stories file, which holds the references.
        split: By default VIST's test split, or every row of a stories file.
        protocol: Whether an item is an album (the default for VIST) or a photo sequence.
        metrics: Names, such as "default,meteor" or "all". The default is those that need no model or Java.
        subset: Score only the items that all the systems have.
        baselines: Add a constant story and a human one as systems.
        idf: Whether CIDEr's idf counts the whole split or the evaluated items.
        punctuation: Whether punctuation marks count as tokens.
        models: For a metric, a Hub id or a folder that replaces its paper's model.
        resamples: How many the intervals and the paired tests draw.
        seed: For the resamples.
        timeout: For how many seconds Java may stay silent.
        spice: The folder of spice-1.0.jar.
        device: Where the metrics' models run: "auto", "cpu", "cuda", "cuda:1" or "mps".
        precision: The type of their numbers.

    Returns:
        Each system's scores and signature. A score that cannot be computed has a reason in place of a value.

    Raises:
        TaleframeError: An argument is wrong, a file cannot be read, or a system lacks some items.
    """
    from taleframe import corpus
    from taleframe.metrics import metric_names, request
    from taleframe.metrics.base import Options
    from taleframe.metrics.protocols import Protocol, protocol_for
    from taleframe.metrics.scoring import Scorer
    from taleframe.metrics.systems import SystemBuilder

    if data is not None and references is not None:
        raise TaleframeError("Both `references` and `data` give the references. Leave one out.")
    if data is None and (split or subset):
        raise TaleframeError(
            "`split` and `subset` apply to a data set. Give it as `data`, or leave them out."
        )
    source = optional_path(data)
    names = metric_names(metrics)
    chosen = protocol_for(protocol, source)
    options = Options(
        protocol=chosen,
        models=request.models_for(models or {}, names),
        timeout=timeout,
        spice=optional_path(spice),
        device=device,
        precision=precision,
    )
    scorer = Scorer(names, options)
    builder = SystemBuilder(punctuation, idf)
    if source:
        split, human = corpus.read_split(source, split, with_captions="caption-match" in names)
        items = Protocol(chosen, human)
        systems = builder.from_data(request.read_systems(stories, items.ids), items, subset, baselines)
    else:
        systems = builder.from_strings(*request.read_strings(stories, references), baselines)
    tokens = "vist" if punctuation else "vist-no-punctuation"
    settings = {"protocol": chosen, "split": split or "none", "tok": tokens, "idf": idf}
    return scorer.summarise(systems, scorer.measure(systems), settings, resamples, seed, baselines=baselines)
