"""The texts that raters read besides the stories: consent, instructions, thanks and the scales."""

from pathlib import Path
from typing import Any

from taleframe.settings import Settings, read_toml

DEFAULT = Path(__file__).with_name("texts.toml")


class Scale(Settings):
    name: str
    question: str
    low: str
    high: str


class Scales(Settings):
    grounding: Scale
    coherence: Scale
    interestingness: Scale
    informativeness: Scale


class Texts(Settings):
    title: str
    consent: str
    instructions: str
    thanks: str
    scales: Scales


SCALES = tuple(Scales.model_fields)


def read_texts(path: Path) -> Texts:
    """Read a TOML file of texts. What it leaves out keeps its default."""
    return Texts.parse(_merged(read_toml(DEFAULT), read_toml(path)), str(path))


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key in under if isinstance(under[key], dict) and isinstance(over.get(key), dict))
    return under | over | {key: _merged(under[key], over[key]) for key in tables}
