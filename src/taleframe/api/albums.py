"""Stories and topics for a person's photos."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from taleframe.api.arguments import load_teller, model_folder, passages, untold
from taleframe.errors import TaleframeError
from taleframe.files import StrPath, user_path
from taleframe.story import Story
from taleframe.topics.found import Topics

if TYPE_CHECKING:
    from taleframe.storytellers.teller import Teller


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
        keep: Iterable[str] = (),
        avoid: Iterable[str] = (),
    ) -> Story:
        """Tell a story about folders or photos. The arguments are those of `taleframe.tell`.

        Photos that it has seen lately are not encoded again, so retelling is quick.
        """
        from taleframe.storytellers.teller import decoding_for, voiced

        folder = self._teller.folder
        settings = decoding_for(folder, decoder, decoding or {})
        return self._teller.tell(
            voiced(folder, untold(sources, title, photos, order, keep), voice),
            settings,
            seed,
            passages(avoid),
        )


def load(
    model: StrPath = "vlm", *, device: str = "auto", precision: str = "auto", base: StrPath | None = None
) -> Model:
    """Load a shipped storyteller by name, a run folder or a Hub id.

    `base` is a local copy of the frozen model, which is otherwise downloaded once. For `prefix`, which has
    two, it is the folder that holds them.
    """
    return Model(load_teller(model_folder(model), device, precision, base))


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
    keep: Iterable[str] = (),
    avoid: Iterable[str] = (),
    device: str = "auto",
    precision: str = "auto",
    base: StrPath | None = None,
) -> Story:
    """Tell a story about a folder, a photo, or a list of either.

    `title` steers the story and `voice` (we, i or they) sets who tells it. `photos` is how many to
    choose, or "all"; `order` is "time" or "name". `decoding` changes the model's decoding settings.
    `keep` holds the first passages, from which the story carries on; the next opens unlike any of `avoid`.
    """
    story = untold(sources, title, photos, order, keep)  # first: a wrong path should not wait for torch
    from taleframe.storytellers.teller import decoding_for, voiced

    folder = model_folder(model)
    story = voiced(folder, story, voice)
    settings = decoding_for(folder, decoder, decoding or {})
    return load_teller(folder, device, precision, base).tell(story, settings, seed, passages(avoid))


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
        stories = [untold(sources or (), None, photos, None)]
    else:
        stories = corpus.read_split(user_path(data), split, captions)[1]
    listed = read_candidates(os.fspath(candidates), stories)
    from taleframe.runtime.devices import Runtime
    from taleframe.topics.survey import survey

    name = os.fspath(encoder or "")
    runtime = Runtime.choose(device, precision)
    return survey(stories, listed, name, runtime, count=top, captions=captions, private=data is None)
