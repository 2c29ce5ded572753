"""Figures, as SVG."""

import io
import warnings

from matplotlib.figure import Figure

from taleframe.metrics import LABELS, LOWER_IS_BETTER
from taleframe.metrics.results import Score

_INK, _ACCENT, _RULE = "#2b2620", "#b4532a", "#e4ddd0"
_NAME_CHARACTERS = 24


def intervals(metric: str, scores: dict[str, Score]) -> bytes:
    """Each system's score and interval, with the first system's score as a line through all."""
    height = 0.75 + 0.27 * len(scores)
    figure = Figure(figsize=(3.7, height), layout="constrained")
    axes = figure.subplots()
    for row, score in enumerate(scores.values()):
        if score.value is not None:
            colour = _INK if row else _ACCENT
            axes.plot([score.value], [row], "o", color=colour, markersize=5)
            if score.low is not None and score.high is not None:
                axes.plot([score.low, score.high], [row, row], color=colour, linewidth=1.6)
            if row == 0:
                axes.axvline(score.value, color=_ACCENT, linewidth=0.7, linestyle=":")
    names = [name if len(name) <= _NAME_CHARACTERS else f"…{name[1 - _NAME_CHARACTERS :]}" for name in scores]
    axes.set_yticks(range(len(scores)), names, parse_math=False)
    axes.set_ylim(len(scores) - 0.5, -0.5)
    title = LABELS[metric] + " (lower is better)" * (metric in LOWER_IS_BETTER)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", color=_INK)
    axes.tick_params(length=0, labelsize=9, colors=_INK)
    axes.locator_params("x", nbins=5)
    axes.grid(axis="x", color=_RULE)
    axes.spines[:].set_visible(False)
    with warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
        figure.savefig(svg := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None})
    return svg.getvalue()
