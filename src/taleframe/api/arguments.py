"""From the public functions' arguments to what the layers below take."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taleframe.errors import BackEndError, TaleframeError, one_of
from taleframe.files import StrPath, user_path
from taleframe.progress import log
from taleframe.story import Story
from taleframe.text import one_line

if TYPE_CHECKING:
    from taleframe.storytellers.folder import ModelFolder
    from taleframe.storytellers.teller import Teller

MAX_TITLE_CHARACTERS = 300


def untold(
    sources: StrPath | Iterable[StrPath],
    title: str | None,
    count: int | str | None,
    order: str | None,
    keep: Iterable[str] = (),
) -> Story:
    from taleframe.album.gather import gather

    title = one_line(title or "")
    if len(title) > MAX_TITLE_CHARACTERS:
        raise TaleframeError(f"The title is over the limit of {MAX_TITLE_CHARACTERS} characters. Shorten it.")
    paths = [
        user_path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)
    ]
    photos = [photo.path for photo in gather(paths, _count(count), _order(order))]
    if len(kept := passages(keep)) > len(photos):
        raise TaleframeError(f"There are {len(kept)} passages to keep, but {len(photos)} photos. Keep fewer.")
    name = paths[0].resolve().name if paths[0].is_dir() else paths[0].stem
    return Story(id=name or "story", photos=tuple(photos), sentences=kept, title=title)


def _count(count: int | str | None) -> Any:
    text = str(count).strip().lower()
    if count is None or text == "all":
        return count and text
    if not text.isdecimal() or not 1 <= int(text) <= 500:
        raise TaleframeError(f"Cannot tell {count!r} photos. Give a number from 1 to 500, or all.")
    return int(text)


def _order(order: str | None) -> Any:
    return order and one_of("order", order, ("time", "name"))


def passages(given: Iterable[str]) -> tuple[str, ...]:
    """A lone string is one passage, not its letters."""
    return tuple(map(one_line, [given] if isinstance(given, str) else given))


def model_folder(model: StrPath) -> "ModelFolder":
    from taleframe.storytellers.folder import ModelFolder

    return ModelFolder.find(model if isinstance(model, str) else user_path(model))


def load_teller(
    folder: "ModelFolder", device: str, precision: str, base: StrPath | None, *, distributed: bool = False
) -> "Teller":
    from taleframe.runtime.devices import Runtime
    from taleframe.storytellers import storyteller_class
    from taleframe.storytellers.teller import Teller

    runtime = Runtime.choose(device, precision, has_int8=storyteller_class(folder.kind).has_int8)
    runtime = runtime.distributed() if distributed else runtime
    try:
        return Teller(folder, runtime, optional_path(base))
    except BackEndError as error:
        if precision.strip().lower() != "auto":
            raise
        log.warning("%s Carrying on with that, which is slower.", error)
        return load_teller(folder, device, "float32", base, distributed=distributed)


def optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else user_path(path)
