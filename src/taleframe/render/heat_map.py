"""The differences between every two systems, as a heat map."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from taleframe.render.figures import INK, SERIES, as_svg, short

_COLOURS = LinearSegmentedColormap.from_list("differences", [SERIES[0], "#fff", SERIES[1]])


def heat_map(title: str, pairs: Mapping[tuple[str, str], tuple[float, str]]) -> bytes:
    """`pairs` holds each pair once: the first's lead, and a mark to follow it. A cell is row less column."""
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    figure = Figure(figsize=(1.9 + 0.52 * len(names), 1.5 + 0.42 * len(names)), layout="constrained")
    axes = figure.subplots()
    values = np.full((len(names), len(names)), np.nan)
    reach = max(1, *(abs(lead) for lead, _ in pairs.values()))
    for (first, second), (lead, mark) in pairs.items():
        a = names.index(first)
        b = names.index(second)
        for row, column, value in ((a, b, lead), (b, a, -lead)):
            values[row, column] = value
            colour = "white" if abs(value) > 0.75 * reach else INK
            weight = "bold" if mark else "normal"
            axes.text(
                column, row, f"{value:+.2f}{mark}", ha="center", va="center", size=8, c=colour, weight=weight
            )
    axes.pcolormesh(range(len(names)), range(len(names)), values, cmap=_COLOURS, vmin=-reach, vmax=reach)
    axes.invert_yaxis()
    axes.set_xticks(range(len(names)), map(short, names), rotation=35, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), map(short, names), parse_math=False)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", color=INK)
    axes.tick_params(length=0, labelsize=9, colors=INK)
    axes.spines[:].set_visible(False)
    return as_svg(figure, transparent=True)
