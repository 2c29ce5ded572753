"""Turn ordered photos into a story. The names here are the whole public API."""

from taleframe.api import Model, check, export, generate, load, tell, train
from taleframe.errors import TaleframeError
from taleframe.story import Story
from taleframe.version import __version__ as __version__

__all__ = ["Model", "Story", "TaleframeError", "check", "export", "generate", "load", "tell", "train"]
