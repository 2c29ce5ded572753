"""A grid's report: one Markdown page, with each table also as a file of its own in every format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from taleframe.files import write_atomically
from taleframe.metrics.results import Score, Scores
from taleframe.progress import log
from taleframe.render import figures, scores, tables
from taleframe.render.escape import for_markdown
from taleframe.sweep.cells import Cell
from taleframe.sweep.grid import Grid, label
from taleframe.sweep.results import Results
from taleframe.sweep.shuffle_test import ShuffleTest

_SUFFIXES = {"md": "md", "latex": "tex", "csv": "csv", "json": "json"}
_BLIND = "may ignore its photos"


@dataclass(frozen=True)
class Trained:
    folder: str
    name: str
    rows: frozenset[str]
    on_captions: bool
    sight: ShuffleTest | None

    @classmethod
    def of(cls, folder: str, name: str, cells: Sequence[Cell], summary: Mapping[str, Any]) -> Self:
        rows = frozenset(cell.row.name for cell in cells)
        sight = ShuffleTest(**summary["sight"]) if summary["sight"] else None
        return cls(folder, name, rows, summary["stories"]["from_captions"] > 0, sight)

    @property
    def blind(self) -> bool:
        return self.sight is not None and not self.sight.clear


def write(folder: Path, grid: Grid, found: Sequence[Results], runs: Sequence[Trained]) -> str:
    for stale in (file for trial in ("photos", "captions") for file in folder.glob(f"{trial}[.-]*")):
        stale.unlink(missing_ok=True)
    page = [f"# {for_markdown(grid.file.title or grid.name)}"]
    if on_captions := any(run.on_captions for run in runs):
        page.append(
            "**Trained on captions**, in place of absent photos. Do not set it beside a paper's figures."
        )
    if len(seeds := grid.file.seeds) > 1:
        page.append(
            f"Each row is the mean of seeds {', '.join(map(str, seeds))}. Its intervals are over stories; "
            "the `-by-seed.csv` files show how the seeds differ."
        )
    for run in runs:
        if run.blind:
            log.warning(
                "The run with %s does not count: shuffled photos do not clearly raise its loss.", run.name
            )
    blind = {row for run in runs if run.blind for row in run.rows}
    for each in found:
        trial = each.trial
        rows = _labelled(each.rows, blind, on_captions)
        for format, suffix in _SUFFIXES.items():
            write_atomically(folder / f"{trial.name}.{suffix}", scores.FORMATS[format](rows))
        write_atomically(
            folder / f"{trial.name}-by-seed.csv",
            scores.FORMATS["csv"](_labelled(each.seeds, blind, on_captions)),
        )
        page += [
            f"## Told from {trial.name}: {for_markdown(trial.split)} split",
            tables.markdown(rows).rstrip(),
        ]
        if drawing := _figure(grid, each, _caveat(runs)):
            write_atomically(folder / f"{trial.name}.svg", drawing)
            page.append(f"![Scores with 95% intervals]({trial.name}.svg)")
        if pairs := [_labelled(pair, blind, on_captions) for pair in each.pairs]:
            write_atomically(folder / f"{trial.name}-differences.csv", scores.differences(pairs))
            page += ["### Paired differences", tables.differences(pairs).rstrip()]
    page += ["## Runs", _runs(runs)]
    write_atomically(folder / "report.md", text := "\n\n".join(page) + "\n")
    log.info("Wrote the report, its tables and its figures in %s.", folder)
    return text


def _labelled(table: Scores, blind: set[str], on_captions: bool) -> Scores:
    """So that a table which is copied out of the report keeps its warnings."""
    return Scores(
        tuple(
            replace(
                row,
                name=f"{row.name} ({_BLIND})" if row.name.partition(", seed ")[0] in blind else row.name,
                signature=row.signature + "|trained-on:captions" * on_captions,
            )
            for row in table.systems
        )
    )


def _caveat(runs: Sequence[Trained]) -> str:
    lines = ["Trained on captions."] * any(run.on_captions for run in runs)
    return "\n".join(lines + [f"The run with {run.name} {_BLIND}." for run in runs if run.blind])


def _figure(grid: Grid, found: Results, caveat: str) -> bytes | None:
    """The first axis runs along the figure, and each combination of the others is a series."""
    series: dict[str, dict[str, Mapping[str, Score]]] = {}
    axis = next(iter(grid.rows[0].levels), "")
    for row, system in zip(grid.rows, found.rows.systems, strict=True):
        others = {name: level for name, level in row.levels.items() if name != axis}
        series.setdefault(label(others), {})[row.levels.get(axis, "")] = system.scores
    drawn = [
        m
        for m in found.trial.metrics(grid.drawn)
        if any(s.scores[m].value is not None for s in found.rows.systems)
    ]
    return figures.panels(drawn, axis, series, lines=grid.file.lines, note=caveat) if drawn and axis else None


def _runs(runs: Sequence[Trained]) -> str:
    rows = [
        [
            "Run",
            "Folder",
            "Validation loss",
            "With the photos shuffled",
            "Rise, with its 95% interval",
            "Counts",
        ]
    ]
    for run in runs:
        cells = ["n/a"] * 3 + ["not checked: too few validation stories"]
        if sight := run.sight:
            rise = f"{sight.shuffled - sight.loss:.3f} [{sight.low:.3f}, {sight.high:.3f}]"
            cells = [
                f"{sight.loss:.3f}",
                f"{sight.shuffled:.3f}",
                rise,
                "yes" if sight.clear else f"no: it {_BLIND}",
            ]
        rows.append([for_markdown(run.name), f"`runs/{run.folder}`", *cells])
    return tables.markdown_rows(rows)
