"""Results as documents."""

from collections.abc import Sequence
from pathlib import Path

from taleframe.api.arguments import optional_path
from taleframe.errors import TaleframeError
from taleframe.files import StrPath, write_atomically
from taleframe.metrics.results import Scores
from taleframe.story import Story
from taleframe.study.results import StudyReport
from taleframe.topics.found import Topics


def export(
    result: Story | Scores | StudyReport | Sequence[Topics],
    file: StrPath | None = None,
    *,
    format: str | None = None,
) -> str:
    """Return a result as a document, and write it to `file` if one is given.

    A story can be text, json, md or html; scores can be table, json, csv, md, latex or html; topics can be
    text, json, csv or html; a study's report can be table, json, latex, html, or csv for the raw ratings.
    Without `format`, the file's suffix decides.
    """
    from taleframe.render.formats import choose

    path = optional_path(file)
    if isinstance(result, Scores):
        from taleframe.render import scores

        written = scores.FORMATS[choose(format, path, scores.FORMATS)](result)
    elif isinstance(result, StudyReport):
        from taleframe.study import documents

        written = documents.FORMATS[choose(format, path, documents.FORMATS)](result)
    elif not isinstance(result, Story):
        from taleframe.render import topics

        if not all(isinstance(each, Topics) for each in result):
            raise TaleframeError(
                "Only one story, scores, a study's report or a list of topics can be exported."
            )
        written = topics.FORMATS[choose(format, path, topics.FORMATS)](result)
    else:
        from taleframe.render import stories

        format = choose(format, path, stories.FORMATS)
        if format != "json" and len(result.sentences) != len(result.photos):
            raise TaleframeError(f"The story {result.id} lacks a passage for each photo. Tell it first.")
        written = stories.FORMATS[format](result, path.parent if path else Path())
    if path:
        write_atomically(path, written)
    return written
