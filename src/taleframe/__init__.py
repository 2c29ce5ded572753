"""Turn ordered photos into a story. The names here are the whole public API."""

from taleframe.api import Model, check, export, find_topics, generate, load, run_sweep, score, tell, train
from taleframe.errors import TaleframeError
from taleframe.metrics.results import Scores
from taleframe.story import Story
from taleframe.topics.found import Topics
from taleframe.version import __version__ as __version__

__all__ = [
    "Model",
    "Scores",
    "Story",
    "TaleframeError",
    "Topics",
    "check",
    "export",
    "find_topics",
    "generate",
    "load",
    "run_sweep",
    "score",
    "tell",
    "train",
]
