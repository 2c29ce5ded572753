"""Write the report of `check` as text or as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from taleframe.corpus.check import Report
from taleframe.text import one_line

_ROWS = {
    "stories": "Stories",
    "with_sentences": "  with sentences",
    "with_captions": "  with every caption",
    "with_photos": "  with every photo",
    "albums": "Albums",
    "sequences": "Sequences",
    "photos": "Photos",
    "missing": "  missing",
    "broken": "  broken",
}
_MISSING_SHOWN = 10  # a copy of VIST without its photos lacks 200,000


def report_text(report: Report) -> str:
    """Return a table of the counts, and lists of what is faulty, broken or missing."""
    lines = []
    if report.splits:
        lines.append(f"{'Split':<22}" + "".join(f" {one_line(name):>9}" for name in report.splits))
        for field, label in _ROWS.items():
            lines.append(
                f"{label:<22}" + "".join(f" {getattr(c, field):>9,}" for c in report.splits.values())
            )
    lines += _listed("Faulty records", report.faults)
    lines += _listed("Broken photos", [f"{photo}: {reason}" for photo, reason in report.broken.items()])
    lines += _listed("Missing photos", report.missing, _MISSING_SHOWN)
    if not (report.faults or report.broken or report.missing):
        lines += ["", "Nothing is missing or broken."]
    return "\n".join(lines) + "\n"


def report_json(report: Report) -> str:
    """Return the whole report as JSON."""
    broken = {str(photo): reason for photo, reason in report.broken.items()}
    return json.dumps(asdict(report) | {"broken": broken}, default=str, indent=2) + "\n"


def _listed(title: str, items: Sequence[object], most: int | None = None) -> list[str]:
    shown = [f"  {one_line(str(item))}" for item in items[:most]]
    rest = (
        [f"  and {len(items) - len(shown):,} more, which the JSON format lists"]
        if len(shown) < len(items)
        else []
    )
    return ["", f"{title} ({len(items):,}):", *shown, *rest] if items else []


REPORTS = {"text": report_text, "json": report_json}
