"""Figures, as SVG."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from taleframe.metrics import LABELS, LOWER_IS_BETTER
from taleframe.metrics.results import Score

INK = "#2b2620"
_ACCENT = "#b4532a"
_RULE = "#e4ddd0"
SERIES = (_ACCENT, "#2a6f97", "#5c7a29", INK)
_MARKERS = "os^Dv<>P"
_NAME_CHARACTERS = 24
_MOST_POINTS = 500


def intervals(metric: str, scores: dict[str, Score]) -> bytes:
    """Each system's score and interval, with the first system's score as a line through all."""
    height = 0.75 + 0.27 * len(scores)
    figure = Figure(figsize=(3.7, height), layout="constrained")
    axes = figure.subplots()
    for row, score in enumerate(scores.values()):
        if score.value is not None:
            colour = INK if row else _ACCENT
            axes.plot([score.value], [row], "o", color=colour, markersize=5)
            if score.low is not None and score.high is not None:
                axes.plot([score.low, score.high], [row, row], color=colour, linewidth=1.6)
            if row == 0:
                axes.axvline(score.value, color=_ACCENT, linewidth=0.7, linestyle=":")
    axes.set_yticks(range(len(scores)), map(short, scores), parse_math=False)
    axes.set_ylim(len(scores) - 0.5, -0.5)
    _dress(axes, metric, "x")
    return as_svg(figure, transparent=True)


def panels(
    metrics: Sequence[str],
    axis: str,
    series: Mapping[str, Mapping[str, Mapping[str, Score]]],
    *,
    lines: bool,
    note: str,
) -> bytes:
    """A panel for each metric. `series[name][level][metric]` is drawn, with its interval, above its level."""
    levels = list(next(iter(series.values())))
    columns = min(len(metrics), 3)
    rows = math.ceil(len(metrics) / columns)
    legend_rows = len(series) * (len(series) > 1)
    width = max(3.2, len(levels) * max(0.085 * max(map(len, levels)), 0.14 * len(series)) + 0.8)
    figure = Figure(
        figsize=(max(4.8, width * columns), 2.7 * rows + 0.19 * (legend_rows + len(note.splitlines()))),
        layout="constrained",
    )
    for number, metric in enumerate(metrics, start=1):
        axes = figure.add_subplot(rows, columns, number)
        for at, (name, points) in enumerate(series.items()):
            colour = SERIES[at % len(SERIES)]
            marker = _MARKERS[at // len(SERIES) % len(_MARKERS)]
            places = [x + 0.5 * ((at + 0.5) / len(series) - 0.5) for x in range(len(levels))]
            scores = [points[level][metric] for level in levels]
            values, lows, highs = np.array([(s.value, s.low, s.high) for s in scores], float).T
            axes.vlines(places, lows, highs, color=colour, linewidth=1.4)
            axes.plot(
                places, values, marker + "-" * lines, color=colour, markersize=5, linewidth=1, label=name
            )
        axes.set_xticks(range(len(levels)), levels, parse_math=False)
        axes.set_xlim(-0.5, len(levels) - 0.5)
        axes.set_xlabel(axis, color=INK, fontsize=9, parse_math=False)
        _dress(axes, metric, "y")
    if note:
        figure.suptitle(note, x=0.01, ha="left", fontsize=9, color=INK, parse_math=False)
    if legend_rows:
        legend = figure.legend(
            axes.lines, list(series), loc="outside lower center", frameon=False, fontsize=9
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return as_svg(figure, transparent=False)  # a Markdown page may be dark


def curves(log: Sequence[Mapping[str, Any]], names: Sequence[str]) -> bytes:
    """A panel for each figure that a run's log holds: at each step, smoothed, and at each validation."""
    names = [name for name in names if any(name in each or f"validation_{name}" in each for each in log)]
    columns = min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(3.4 * columns, 2.4 * rows + 0.3), layout="constrained")
    shown = {}
    for number, name in enumerate(names, start=1):
        axes = figure.add_subplot(rows, columns, number)
        if taken := [(each["step"], each[name]) for each in log if name in each]:
            steps, values = np.array(taken).T
            window = max(1, len(steps) // 10)
            smooth = (np.convolve(own, np.ones(window) / window, "valid") for own in (steps, values))
            every = math.ceil(len(steps) / _MOST_POINTS)
            axes.plot(steps[::every], values[::every], color=_RULE, linewidth=0.7)
            (shown["training, smoothed"],) = axes.plot(*(own[::every] for own in smooth), color=_ACCENT)
        if held := [(each["step"], each[key]) for each in log if (key := f"validation_{name}") in each]:
            (shown["validation, greedy"],) = axes.plot(*np.array(held).T, "o", color=SERIES[1], markersize=4)
        axes.set_xlabel("step", color=INK, fontsize=9)
        _dress(axes, name.replace("_", " "), "y")
    figure.legend(shown.values(), shown, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return as_svg(figure, transparent=False)


def short(name: str) -> str:
    return name if len(name) <= _NAME_CHARACTERS else f"…{name[1 - _NAME_CHARACTERS :]}"


def _dress(axes: Axes, metric: str, measured: Literal["x", "y"]) -> None:
    title = LABELS.get(metric, metric) + " (lower is better)" * (metric in LOWER_IS_BETTER)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", color=INK)
    axes.tick_params(length=0, labelsize=9, colors=INK)
    axes.locator_params(measured, nbins=5)
    axes.grid(axis=measured, color=_RULE)
    axes.spines[:].set_visible(False)


def as_svg(figure: Figure, *, transparent: bool) -> bytes:
    # It warns of glyphs that the font lacks. The salt makes the same figure the same bytes.
    with warnings.catch_warnings(action="ignore"), rc_context({"svg.hashsalt": "taleframe"}):
        figure.savefig(svg := io.BytesIO(), format="svg", transparent=transparent, metadata={"Date": None})
    return svg.getvalue()
