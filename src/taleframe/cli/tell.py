import logging
from typing import Annotated

from typer import Argument, Option

from taleframe import api
from taleframe.cli import options


def tell(
    sources: Annotated[list[str], Argument(metavar="PHOTO_OR_FOLDER...", help="What to tell a story about.")],
    title: Annotated[str | None, Option(metavar="TEXT", help="Steers the story and heads the page.")] = None,
    voice: options.Voice = None,
    photos: options.Photos = None,
    order: Annotated[
        str | None, Option(metavar="time|name", help="[default: folders by time, files as named]")
    ] = None,
    format: Annotated[
        str | None, Option(metavar="text|json|md|html", help="[default: by the suffix of -o, else text]")
    ] = None,
    output: options.Output = None,
    model: options.Model = "vlm",
    decoder: options.Decoder = None,
    decoding: options.Decoding = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    base: options.Base = None,
) -> None:
    """Tell a story about some photos."""
    from taleframe.render.stories import FORMATS

    format = options.planned(format, output, FORMATS)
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
        device=device,
        precision=precision,
        base=base,
    )
    written = api.export(story, output, format=format)
    if output:
        logging.getLogger("taleframe").info("Wrote %s: %s", output, story)
    else:
        options.show(written)
