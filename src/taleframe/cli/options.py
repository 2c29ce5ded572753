"""What several commands share: options, and printing a result."""

import logging
import sys
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from typer import Option

from taleframe.errors import TaleframeError
from taleframe.files import StrPath, prepare_output

Model = Annotated[
    str, Option("--model", metavar="MODEL", help="vlm, prefix, tarn, a run folder or a Hub id.")
]
Data = Annotated[str, Option("--data", metavar="DATA", help="A VIST folder or a stories file.")]
Split = Annotated[str | None, Option(metavar="NAME", help="[default: test for VIST, else every row]")]
Output = Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Write to this file.")]
Photos = Annotated[
    str | None, Option(metavar="N|all", help="How many to choose. [default: 5 from a folder of over 8]")
]
Voice = Annotated[str | None, Option(metavar="we|i|they", help="Who tells the story. [default: we]")]
Decoder = Annotated[
    str | None,
    Option(metavar="NAME", help="greedy, beam, top-k, nucleus or contrastive. [default: the model's own]"),
]
Decoding = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a decoding setting, such as top_p=0.8."),
]
Seed = Annotated[int, Option(metavar="N", help="For top-k and nucleus: another seed gives another story.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:1 or mps.")]
Precision = Annotated[
    str, Option(metavar="NAME", help="float32, bfloat16, int8 (vlm on a CPU), or auto for the fastest.")
]
Base = Annotated[
    str | None,
    Option(metavar="FOLDER", help="A local copy of the frozen model; for prefix, the folder above both."),
]
MetricModels = Annotated[
    list[str] | None, Option("--model", metavar="METRIC=NAME", help="A Hub id or a folder for a metric.")
]
Host = Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 opens it to the network.")]
Port = Annotated[int, Option(metavar="N", help="0 takes any that is free.")]
AllowHosts = Annotated[
    list[str] | None, Option("--allow-host", metavar="NAME", help="A name to answer to, such as a proxy's.")
]
Features = Annotated[str | None, Option(metavar="FILE", help="The feature store. [default: in your cache]")]


def assignments(pairs: list[str] | None) -> dict[str, object]:
    """`--set` values are TOML. Whatever is not valid TOML is a string, so names need no quotes."""
    values: dict[str, object] = {}
    for pair in pairs or []:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise TaleframeError(f"Cannot read --set {pair}. Write it as --set KEY=VALUE.")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def metric_models(pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or [] if not all(pair.partition("="))]:
        raise TaleframeError(f"Cannot read --model {wrong[0]}. Write it as --model METRIC=NAME.")
    return dict(pair.partition("=")[::2] for pair in pairs or [])


def planned(format: str | None, file: Path | None, formats: Collection[str], *inputs: StrPath | None) -> str:
    """The format to write. It refuses a bad `file` now, so that the mistake does not cost the work."""
    from taleframe.corpus import refuse_overwriting
    from taleframe.render.formats import choose

    chosen = choose(format, file, formats)
    if file:
        refuse_overwriting(file, map(Path, filter(None, inputs)))
        prepare_output(file)
    return chosen


def deliver(result: str, written_to: Path | None) -> None:
    if written_to:
        logging.getLogger("taleframe").info("Wrote %s.", written_to)
    else:
        show(result)


def show(result: str) -> None:
    """In UTF-8 whatever the locale, since the formats promise it."""
    sys.stdout.buffer.write(result.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()
