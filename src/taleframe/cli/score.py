from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from taleframe import api
from taleframe.cli import options
from taleframe.files import user_path, write_atomically
from taleframe.metrics.results import Scores


def score(
    stories: Annotated[list[str], Argument(metavar="STORIES...", help="A file for each system.")],
    data: options.Data,
    split: options.Split = None,
    protocol: Annotated[
        Literal["album", "sequence"] | None,
        options.choice("album|sequence", "[default: album for VIST, else sequence]"),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option(
            metavar="A,B", help="Such as default,meteor or all. [default: those that need no model or Java]"
        ),
    ] = None,
    subset: Annotated[bool, Option("--subset", help="Score the items that all the systems have.")] = False,
    baselines: Annotated[bool, Option("--baselines", help="Add a constant story and a human one.")] = False,
    idf: Annotated[
        Literal["split", "evaluated"], options.choice("split|evaluated", "The items that CIDEr's idf counts.")
    ] = "split",
    punctuation: Annotated[bool, Option(help="Whether punctuation marks count as tokens.")] = True,
    models: options.MetricModels = None,
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="table, json, csv, md, latex or html. [default: by the suffix of -o]"),
    ] = None,
    output: options.Output = None,
    per_item: Annotated[
        Path | None, Option(metavar="FILE", help="Write each item's scores, as .csv or .jsonl.")
    ] = None,
    resamples: Annotated[int, Option(metavar="N", help="For intervals and paired tests.")] = 1000,
    seed: Annotated[int, Option(metavar="N", help="For the resamples.")] = 0,
    timeout: Annotated[float, Option(metavar="SECONDS", help="How long Java may stay silent.")] = 60,
    spice: Annotated[str | None, Option(metavar="FOLDER", help="The folder of spice-1.0.jar.")] = None,
    device: options.Device = "auto",
    precision: options.Precision = "float32",
) -> None:
    """Score stories, with intervals and a paired test of each system against the first."""
    from taleframe.render import scores

    chosen = options.output_format(Scores, format, output, *stories, data)
    options.output_format(Scores, None, per_item, *stories, data, output)
    result = api.score(
        stories,
        data=data,
        split=split,
        protocol=protocol,
        metrics=metrics,
        subset=subset,
        baselines=baselines,
        idf=idf,
        punctuation=punctuation,
        models=options.metric_models(models),
        resamples=resamples,
        seed=seed,
        timeout=timeout,
        spice=spice,
        device=device,
        precision=precision,
    )
    options.deliver(api.export(result, output, format=chosen), output)
    if per_item:
        write_atomically(user_path(per_item), scores.per_item(result, per_item))
