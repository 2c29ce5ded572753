"""Storytellers. A new one is a folder and one line in `KINDS`."""

from importlib import import_module
from typing import TYPE_CHECKING

from taleframe.errors import one_of

if TYPE_CHECKING:
    from taleframe.storytellers.base import Storyteller

# By name, so that only the kind in use is imported.
KINDS = {
    "vlm": "taleframe.storytellers.vlm.storyteller.Vlm",
    "prefix": "taleframe.storytellers.prefix.storyteller.Prefix",
    "tarn": "taleframe.storytellers.tarn.storyteller.Tarn",
}


def storyteller_class(kind: str) -> type["Storyteller"]:
    module, _, name = KINDS[one_of("kind of storyteller", kind, KINDS)].rpartition(".")
    found: type[Storyteller] = getattr(import_module(module), name)
    return found
