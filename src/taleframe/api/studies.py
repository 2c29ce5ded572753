"""Human rating studies."""

from collections.abc import Iterable, Mapping
from typing import Any

from taleframe.api.arguments import optional_path
from taleframe.errors import TaleframeError
from taleframe.files import StrPath, user_path
from taleframe.study.results import StudyReport
from taleframe.text import one_line

Systems = Iterable[StrPath] | Mapping[str, Any]


def create_study(
    systems: Systems,
    *,
    data: StrPath,
    out: StrPath,
    split: str | None = None,
    sequences: int = 100,
    ratings: int = 3,
    per_rater: int | None = None,
    seed: int = 0,
    texts: StrPath | None = None,
    practice: StrPath | None = None,
    code: str | None = None,
) -> int:
    """Lay out a balanced rating study in the folder `out`, and return how many raters it needs.

    `systems` are as for `score`, and "human" stands for the data set's own stories. Each story gets `ratings`
    ratings. A rater has `per_rater` stories: 32, or the nearest count below it that can be balanced.
    """
    from taleframe.progress import log
    from taleframe.study.create import create
    from taleframe.study.material import gather

    design = create(
        user_path(out),
        gather(systems, user_path(data), split),
        sequences=sequences,
        ratings=ratings,
        per_rater=per_rater,
        seed=seed,
        own_texts=optional_path(texts),
        own_practice=optional_path(practice),
        code=one_line(code or ""),
    )
    log.info(
        "%d systems and %d sequences, with %d stories for each rater.",
        design.systems,
        sequences,
        design.per_rater,
    )
    return design.raters


def report_study(
    source: StrPath,
    *,
    stories: Systems | None = None,
    data: StrPath | None = None,
    split: str | None = None,
    metrics: str | Iterable[str] | None = None,
    models: Mapping[str, StrPath] | None = None,
    without_flagged: bool = False,
    device: str = "auto",
) -> StudyReport:
    """Analyse a study folder or a ratings file. `export` writes the result.

    A study holds its stories, so `metrics` are correlated with its scales. A file needs `stories` and `data`.
    `models` is as for `score`.
    """
    from taleframe.metrics import metric_names, request
    from taleframe.metrics.base import Options
    from taleframe.study import analysis, material, measures
    from taleframe.study.folder import Study
    from taleframe.study.ratings import read_csv
    from taleframe.study.store import Store

    path = user_path(source)
    names = metric_names(metrics)
    if path.is_dir():
        if stories or data:
            raise TaleframeError("A study holds its own stories. Leave out --stories and --data.")
        with Store(path, study := Study.open(path)) as store:
            ratings = store.ratings()
            told = measures.material_of(path, study)
    elif (stories or data or metrics) and not (stories and data):
        raise TaleframeError("To correlate metrics with a ratings file, give both --stories and --data.")
    else:
        ratings = read_csv(path)
        told = material.gather(stories, user_path(data), split) if data else []
    options = Options(protocol="album", models=request.models_for(models or {}, names), device=device)
    found = measures.measure(told, ratings, names, options) if ratings and (told or data) else ({}, [])
    return analysis.analyse(ratings, *found, without_flagged)
