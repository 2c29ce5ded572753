"""Turn ordered photos into a story. The names here are the whole public API."""

from taleframe.api import Model, check, export, generate, load, run_sweep, score, tell, train
from taleframe.errors import TaleframeError
from taleframe.metrics.results import Scores
from taleframe.story import Story
from taleframe.version import __version__ as __version__

__all__ = [
    "Model",
    "Scores",
    "Story",
    "TaleframeError",
    "check",
    "export",
    "generate",
    "load",
    "run_sweep",
    "score",
    "tell",
    "train",
]
