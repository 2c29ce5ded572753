"""The public functions. Each imports what it needs on first use, so that `import taleframe` is instant."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taleframe.errors import TaleframeError, one_of
from taleframe.files import StrPath, prepare_output, user_path, write_atomically
from taleframe.metrics.results import Scores
from taleframe.story import Story
from taleframe.text import one_line
from taleframe.topics.found import Topics

if TYPE_CHECKING:
    from taleframe.corpus.check import Report
    from taleframe.storytellers.folder import ModelFolder
    from taleframe.storytellers.teller import Teller

MAX_TITLE_CHARACTERS = 300
MAX_RESAMPLES = 100_000


class Model:
    """A storyteller in memory, ready for any number of albums. Get one from `load`."""

    def __init__(self, teller: "Teller") -> None:
        self._teller = teller

    def tell(
        self,
        sources: StrPath | Iterable[StrPath],
        *,
        title: str | None = None,
        voice: str | None = None,
        photos: int | str | None = None,
        order: str | None = None,
        decoder: str | None = None,
        decoding: Mapping[str, object] | None = None,
        seed: int = 0,
    ) -> Story:
        """Tell a story about folders or photos. The arguments are those of `taleframe.tell`."""
        from taleframe.storytellers.teller import decoding_for, voiced

        folder = self._teller.folder
        settings = decoding_for(folder, decoder, decoding or {})
        return self._teller.tell(
            voiced(folder, _untold(sources, title, photos, order), voice), settings, seed
        )


def load(
    model: StrPath = "vlm", *, device: str = "auto", precision: str = "auto", base: StrPath | None = None
) -> Model:
    """Load a shipped storyteller by name, a run folder or a Hub id.

    `base` is a local copy of the frozen model, which is otherwise downloaded once. For `prefix`, which has
    two, it is the folder that holds them.
    """
    return Model(_teller(_folder(model), device, precision, base))


def tell(
    sources: StrPath | Iterable[StrPath],
    *,
    model: StrPath = "vlm",
    title: str | None = None,
    voice: str | None = None,
    photos: int | str | None = None,
    order: str | None = None,
    decoder: str | None = None,
    decoding: Mapping[str, object] | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    base: StrPath | None = None,
) -> Story:
    """Tell a story about a folder, a photo, or a list of either.

    `title` steers the story and `voice` (we, i or they) sets who tells it. `photos` is how many to
    choose, or "all"; `order` is "time" or "name". `decoding` changes the model's decoding settings.
    """
    story = _untold(sources, title, photos, order)  # first, since a wrong path should not wait for torch
    from taleframe.storytellers.teller import decoding_for, voiced

    folder = _folder(model)
    story, settings = voiced(folder, story, voice), decoding_for(folder, decoder, decoding or {})
    return _teller(folder, device, precision, base).tell(story, settings, seed)


def find_topics(
    sources: StrPath | Iterable[StrPath] | None = None,
    *,
    data: StrPath | None = None,
    split: str | None = None,
    candidates: StrPath = "packaged",
    top: int = 3,
    photos: int | str | None = None,
    captions: bool = False,
    encoder: StrPath | None = None,
    device: str = "auto",
    precision: str = "float32",
) -> list[Topics]:
    """The `top` visual topics of one album or, with `data`, those and the language topic of every story.

    `candidates` is "packaged", "frequent" (these stories' commonest words) or a file of topics. With
    `captions`, they stand in for absent photos. `photos` is as in `tell`.
    """
    from taleframe import corpus
    from taleframe.topics.candidates import read_candidates

    if (sources is None) == (data is None):
        raise TaleframeError("Name either photos or, with --data, a data set.")
    if (split or captions) if data is None else photos:
        raise TaleframeError("--split and --captions are for a data set, and --photos for an album.")
    if top < 0:
        raise TaleframeError("The number of topics must be 0 or more.")
    if data is None:
        stories = [_untold(sources or (), None, photos, None)]
    else:
        stories = corpus.read_split(user_path(data), split, captions)[1]
    listed = read_candidates(os.fspath(candidates), stories)
    from taleframe.encoders.runtime import Runtime
    from taleframe.topics.survey import survey

    name, runtime = os.fspath(encoder or ""), Runtime.choose(device, precision)
    return survey(stories, listed, name, runtime, count=top, captions=captions, private=data is None)


def export(
    result: Story | Scores | Sequence[Topics], file: StrPath | None = None, *, format: str | None = None
) -> str:
    """Return a story, scores or topics as a document, and write it to `file` if one is given.

    A story can be text, json, md or html; scores can be table, json, csv, md, latex or html; topics can be
    text, json, csv or html. Without `format`, the file's suffix decides.
    """
    path = _optional_path(file)
    if isinstance(result, Scores):
        from taleframe.render import scores

        written = scores.WRITERS[scores.format_for(format, path)](result)
    elif not isinstance(result, Story):
        from taleframe.render import topics

        if not all(isinstance(each, Topics) for each in result):
            raise TaleframeError("Only one story, scores or a list of topics can be exported.")
        written = topics.WRITERS[topics.format_for(format, path)](result)
    else:
        from taleframe.render import stories

        format = stories.format_for(format, path)
        if format != "json" and len(result.sentences) != len(result.photos):
            raise TaleframeError(f"The story {result.id} lacks a passage for each photo. Tell it first.")
        written = stories.WRITERS[format](result, path.parent if path else Path())
    if path:
        write_atomically(path, written)
    return written


def check(data: StrPath, *, quick: bool = False) -> "Report":
    """Count what a VIST folder or a stories file holds, and list what is missing or broken.

    `quick` reads only the photos' headers.
    """
    from taleframe import corpus
    from taleframe.album.decode import decode
    from taleframe.album.order import inspect
    from taleframe.corpus.check import check

    return check(corpus.read(user_path(data)), inspect if quick else lambda photo: decode(photo, 64))


def train(
    recipe: StrPath,
    *,
    data: StrPath,
    out: StrPath,
    overrides: Mapping[str, object] | None = None,
    device: str = "auto",
    precision: str = "float32",
    features: StrPath | None = None,
) -> Path:
    """Train a recipe, or carry on with it, and return the run folder, which `load` opens.

    `overrides` maps keys such as "train.epochs" to values.
    """
    from taleframe.encoders.runtime import Runtime
    from taleframe.training import run
    from taleframe.training.recipe import read_recipe

    settings = read_recipe(recipe if isinstance(recipe, str) else user_path(recipe), overrides or {})
    run.train(
        settings, user_path(data), user_path(out), Runtime.choose(device, precision), _optional_path(features)
    )
    return user_path(out)


def generate(
    model: StrPath = "vlm",
    *,
    data: StrPath,
    out: StrPath,
    split: str | None = None,
    format: str = "jsonl",
    voice: str | None = None,
    decoder: str | None = None,
    decoding: Mapping[str, object] | None = None,
    seed: int = 0,
    captions: bool = False,
    limit: int | None = None,
    batch_size: int = 8,
    device: str = "auto",
    precision: str = "float32",
    base: StrPath | None = None,
    features: StrPath | None = None,
) -> list[Story]:
    """Tell every story of a data set into the stories file `out`. After a kill, the same call carries on.

    With `captions`, each photo's caption stands in for it. `limit` tells only the first stories.
    `format` "challenge" writes the submission format of the 2018 VIST challenge instead.
    """
    format = one_of("format", format, ("jsonl", "challenge"))
    data, out = user_path(data), user_path(out)
    if batch_size < 1 or (limit is not None and limit < 1):
        raise TaleframeError("The batch size and the limit must be 1 or more.")
    if out.exists() and not out.is_file():
        raise TaleframeError(f"{out} is not a file. Write the stories to a new file.")
    from taleframe.corpus import refuse_overwriting

    refuse_overwriting(out, [data])
    prepare_output(out)
    from taleframe.storytellers import generation
    from taleframe.storytellers.teller import decoding_for, voiced

    folder = _folder(model)
    settings = decoding_for(folder, decoder, decoding or {})
    stories = generation.stories_to_tell(data, split, captions, limit)
    stories = [voiced(folder, story, voice) for story in stories]
    return generation.generate(
        _teller(folder, device, precision, base),
        stories,
        out,
        settings,
        format=format,
        model=os.fspath(model),
        seed=seed,
        captions=captions,
        batch_size=batch_size,
        features=_optional_path(features),
    )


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
    from taleframe.metrics.protocols import PROTOCOLS, Protocol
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
    source, names = _optional_path(data), metric_names(metrics)
    protocol = one_of(
        "protocol", protocol or ("album" if source and source.is_dir() else "sequence"), PROTOCOLS
    )
    idf = one_of("idf source", idf, ("split", "evaluated"))
    options = Options(
        protocol=protocol,
        models=request.models_for(models or {}, names),
        timeout=timeout,
        spice=_optional_path(spice),
        device=device,
        precision=precision,
    )
    scorer, builder = Scorer(names, options), Builder(punctuation, idf)
    if source:
        split, human = corpus.read_split(source, split, with_captions="caption-match" in names)
        items = Protocol(protocol, human)
        systems = builder.from_data(request.told_by(stories, items.ids), items, subset, baselines)
    else:
        systems = builder.from_strings(*request.strings_by(stories, references), baselines)
    tokens = "vist" if punctuation else "vist-no-punctuation"
    settings = {"protocol": protocol, "split": split or "none", "tok": tokens, "idf": idf}
    return scorer.summarise(systems, scorer.measure(systems), settings, resamples, seed, baselines=baselines)


def run_sweep(
    grid: StrPath,
    *,
    data: StrPath,
    out: StrPath,
    dry_run: bool = False,
    recipe: StrPath | None = None,
    start: StrPath | None = None,
    seeds: Iterable[int] | None = None,
    overrides: Mapping[str, object] | None = None,
    metrics: str | Iterable[str] | None = None,
    split: str = "test",
    from_captions: int = 0,
    batch_size: int = 32,
    device: str = "auto",
    precision: str = "float32",
    features: StrPath | None = None,
) -> str:
    """Train, tell and score a grid, or carry on with it, and return its report as Markdown.

    With `dry_run`, return the list of runs instead. `recipe`, `start`, `seeds` and `metrics` replace the
    grid's own. `overrides` changes every run, or narrows an axis to a value or a list of them.
    """
    if batch_size < 1 or from_captions < 0:
        raise TaleframeError("The batch size must be 1 or more, and the count of sequences 0 or more.")
    from taleframe.encoders.runtime import Runtime
    from taleframe.sweep.grid import read_grid
    from taleframe.sweep.run import Sweep
    from taleframe.sweep.trials import trials_of

    given = {"recipe": recipe, "start": start, "seeds": seeds, "metrics": metrics}
    replaced = {
        k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items() if v is not None
    }
    found = read_grid(grid if isinstance(grid, str) else user_path(grid), replaced, overrides or {})
    trials, runtime = trials_of(user_path(data), split, from_captions), Runtime.choose(device, precision)
    sweep = Sweep(found, user_path(data), user_path(out), trials, runtime, _optional_path(features))
    return sweep.listing() if dry_run else sweep.carry_out(batch_size)


def _untold(
    sources: StrPath | Iterable[StrPath], title: str | None, count: int | str | None, order: str | None
) -> Story:
    from taleframe.album.gather import gather

    title = one_line(title or "")
    if len(title) > MAX_TITLE_CHARACTERS:
        raise TaleframeError(f"The title is over the limit of {MAX_TITLE_CHARACTERS} characters. Shorten it.")
    paths = [
        user_path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)
    ]
    photos = gather(paths, count, order)
    name = paths[0].resolve().name if paths[0].is_dir() else paths[0].stem
    return Story(id=name or "story", photos=tuple(photos), title=title)


def _folder(model: StrPath) -> "ModelFolder":
    from taleframe.storytellers.folder import ModelFolder

    return ModelFolder.find(model if isinstance(model, str) else user_path(model))


def _teller(folder: "ModelFolder", device: str, precision: str, base: StrPath | None) -> "Teller":
    from taleframe.encoders.runtime import Runtime
    from taleframe.storytellers.teller import Teller

    return Teller(folder, Runtime.choose(device, precision), _optional_path(base))


def _optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else user_path(path)
