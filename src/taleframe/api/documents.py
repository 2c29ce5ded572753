"""Results as documents."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from taleframe.api.arguments import checked
from taleframe.api.outputs import check_output
from taleframe.errors import TaleframeError, one_of
from taleframe.files import StrPath, optional_path, write_atomically
from taleframe.metrics.results import Scores
from taleframe.story import Story
from taleframe.study.results import StudyReport
from taleframe.topics.found import Topics

Format = Literal["text", "table", "json", "csv", "md", "latex", "html"]

_SPELLINGS = {"jsonl": "json", "markdown": "md", "htm": "html", "tex": "latex"}


@checked
def export(
    result: Annotated[
        Story | Scores | StudyReport | Iterable[Topics],
        "Only one story, scores, a study's report or a list of topics can be exported",
    ],
    file: StrPath | None = None,
    *,
    format: "Format | None" = None,
    relative_to: StrPath | None = None,
) -> str:
    """Turn a result into a document.

    Args:
        result: What `tell`, `score`, `find_topics` or `report_study` returned.
        file: Where to write the document as well.
        format: For a story: text, json, md or html. For scores: table, json, csv, md, latex or html. For
            topics: text, json, csv or html. For a study's report: table, json, latex, html, or csv for the
            raw ratings. By default the file's suffix decides, and else the first of these.
        relative_to: The folder that a story's paths to its photos start from. By default it is the file's
            folder, or else the working directory.

    Returns:
        The document.

    Raises:
        PhotoError: A page needs a photo that can no longer be read.
        TaleframeError: The result has no such format, or the file cannot be written or would be lost.
    """
    if path := optional_path(file):
        check_output(path, result.photos if isinstance(result, Story) else ())
    formats = formats_of(type(result))
    chosen = choose_format(format, path, formats)
    if not isinstance(result, Story):
        written = formats[chosen](result)
    elif chosen != "json" and len(result.sentences) != len(result.photos):
        raise TaleframeError(f"The story {result.id} lacks a passage for each photo. Tell it first.")
    else:
        written = formats[chosen](result, optional_path(relative_to) or (path.parent if path else Path()))
    if path:
        write_atomically(path, written)
    return written


def formats_of(kind: type) -> Mapping[str, Callable[..., str]]:
    """Return the formats for a kind of result, by name. Only that kind's are imported."""
    if issubclass(kind, Story):
        from taleframe.render import stories

        return stories.FORMATS
    if issubclass(kind, Scores):
        from taleframe.render import scores

        return scores.FORMATS
    if issubclass(kind, StudyReport):
        from taleframe.study import documents

        return documents.FORMATS
    from taleframe.render import topics

    return topics.FORMATS


def choose_format(name: str | None, file: Path | None, formats: Collection[str]) -> Any:
    """Return the format that is asked for, else the one that the file's suffix shows, else the first."""
    if name:
        return one_of("format", name, formats)
    suffix = file.suffix.lower()[1:] if file else ""
    shown = _SPELLINGS.get(suffix, suffix)
    return shown if shown in formats else next(iter(formats))
