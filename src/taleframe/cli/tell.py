import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

from typer import Argument, Option

from taleframe import api
from taleframe.album import Order
from taleframe.cli import options
from taleframe.progress import Advance, progress
from taleframe.story import Story
from taleframe.writers.base import Progress, Report

_LABELS = {"reading": "Reading photos", "looking": "Looking at photos", "writing": "Writing"}


def tell(
    sources: Annotated[list[str], Argument(metavar="PHOTO_OR_FOLDER...", help="What to tell a story about.")],
    title: Annotated[str | None, Option(metavar="TEXT", help="Steers the story and heads the page.")] = None,
    voice: options.Voice = None,
    photos: options.Photos = None,
    order: Annotated[
        Order | None, options.choice("time|name", "[default: folders by time, files as named]")
    ] = None,
    format: Annotated[
        str | None, Option(metavar="text|json|md|html", help="[default: by the suffix of -o, else text]")
    ] = None,
    output: options.Output = None,
    model: options.Model = None,
    endpoint: options.Endpoint = None,
    send: options.Send = "photos",
    decoder: options.Decoder = None,
    decoding: options.Decoding = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    base: options.Base = None,
) -> None:
    """Tell a story about some photos."""
    chosen = options.output_format(Story, format, output, *sources, model, base)
    with _progress_bars() as show:
        story = api.tell(
            sources,
            model=model,
            title=title,
            voice=voice,
            photos=photos,
            order=order,
            decoder=decoder,
            decoding=options.assignments(decoding),
            seed=seed,
            progress=show,
            device=device,
            precision=precision,
            base=base,
            endpoint=endpoint,
            send=send,
        )
    written = api.export(story, output, format=chosen)
    if output:
        logging.getLogger("taleframe").info("Wrote %s: %s", output, story)
    else:
        options.show(written)


@contextmanager
def _progress_bars() -> Iterator[Report]:
    """Yield a callback that shows a bar for the current stage. Loading has none: a download shows its own."""
    shown = Progress("loading")
    advance: Advance | None = None

    def show(now: Progress) -> None:
        nonlocal shown, advance
        if now.stage != shown.stage:
            bar.close()
            label = _LABELS.get(now.stage)
            advance = bar.enter_context(progress(label, now.total, now.done)) if label else None
        elif advance:
            advance(now.done - shown.done)
        shown = now

    with ExitStack() as bar:
        yield show
