"""Read the many forms in which `taleframe.score` takes stories, references and models."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from taleframe.corpus import outputs
from taleframe.corpus.outputs import SystemStory
from taleframe.errors import TaleframeError, one_of
from taleframe.files import user_path
from taleframe.metrics import FAMILIES, metric_names
from taleframe.story import Story
from taleframe.text import one_line

_UNNAMED = "system"


def read_systems(stories: Any, known: Collection[str]) -> dict[str, list[SystemStory]]:
    """Return each system's stories, by the system's name.

    `stories` is a file, a list of files, a list of `Story`, or a mapping from names to systems. `known` holds
    the data set's ids.
    """
    if not isinstance(stories, Mapping):
        listed: list[Any] = [stories] if isinstance(stories, str | os.PathLike | Story) else list(stories)
        if not listed or isinstance(listed[0], Story):
            stories = {_UNNAMED: listed}
        elif any(isinstance(each, Story) for each in listed):
            raise TaleframeError(
                "Give files or a list of Story, not both. A mapping from names can hold each."
            )
        else:
            stories = dict(zip(_names([user_path(file) for file in listed]), listed, strict=True))
    if not stories:
        raise TaleframeError("There is no system to score. Name one or more.")
    return {one_line(str(name)): _told(str(name), each, known) for name, each in stories.items()}


def read_strings(stories: Any, references: Any) -> tuple[dict[str, list[str]], list[list[str]]]:
    """Check stories given as strings. Return each system's by name, and each item's references."""
    if isinstance(stories, str | os.PathLike):
        raise TaleframeError("Give a list of stories, or a file together with the data set as `data`.")
    named = stories if isinstance(stories, Mapping) and stories else {_UNNAMED: stories}
    told = {one_line(str(name)): _strings(each, f"The stories of {name}") for name, each in named.items()}
    if references is None:
        references = [[] for _ in next(iter(told.values()))]
    if isinstance(references, str | Mapping) or not isinstance(references, Iterable):
        raise TaleframeError("`references` is a list with those of each story. Give a data set as `data`.")
    human = [_strings([each] if isinstance(each, str) else each, "References") for each in references]
    for name, texts in told.items():
        if len(texts) != len(human):
            raise TaleframeError(
                f"There are {len(texts)} stories of {name}, but {len(human)} items. "
                "Give each system a story, and `references` a string or a list, for every item."
            )
    return told, human


def models_for(chosen: Mapping[str, object], metrics: Collection[str]) -> dict[str, str]:
    """Return each metric's model: the one in `chosen`, or else its paper's."""
    models = {name: family.model for family in FAMILIES if family.model for name in family.labels}
    named = {one_of("metric with a model", metric_names(key)[0], models): chosen[key] for key in chosen}
    if "clipscore" in named and "refclipscore" in metrics:  # which is computed from CLIPScore
        named.setdefault("refclipscore", named["clipscore"])
    if "album-match" in named:  # the same measure, on captions
        models["caption-match"] = str(named["album-match"]).strip()
    if unused := named.keys() - {*metrics, *(["clipscore"] if "refclipscore" in metrics else [])}:
        raise TaleframeError(f"A model is named for {min(unused)}, which is not scored. Add it to `metrics`.")
    return models | {name: str(model).strip() for name, model in named.items()}


def _told(name: str, system: Any, known: Collection[str]) -> list[SystemStory]:
    """Read one system, given as a file, as stories by their ids, or as a list of `Story`."""
    if isinstance(system, str | os.PathLike):
        return outputs.read(user_path(system), known)
    if isinstance(system, Mapping):
        return outputs.keyed(list(system.items()), name)
    listed = list(system) if isinstance(system, Iterable) else [system]
    if not all(isinstance(story, Story) for story in listed):
        raise TaleframeError(f"With `data`, {name} must be a file, a list of Story, or stories by their ids.")
    return [SystemStory.of(story) for story in listed]


def _names(files: list[Path]) -> list[str]:
    """Name the files by stem, else by file name, else by path: the first that tells them apart."""
    for names in ([file.stem for file in files], [file.name for file in files], list(map(str, files))):
        if len(set(names)) == len(set(files)):
            break
    seen = Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered


def _strings(values: Any, what: str) -> list[str]:
    listed = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str | Mapping) else [None]
    )
    if not all(isinstance(value, str | Story) for value in listed):
        raise TaleframeError(
            f"{what} must be a list of strings. To score files, give the data set as `data`."
        )
    return list(map(str, listed))
