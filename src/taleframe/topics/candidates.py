"""The topics among which an album's is chosen."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from taleframe.errors import TaleframeError
from taleframe.files import read_json, read_text, user_path
from taleframe.story import Story, scored_passages
from taleframe.text import one_line
from taleframe.topics.rake import phrases

PACKAGED, FREQUENT = "packaged", "frequent"
MAX_CANDIDATES, MAX_CHARACTERS = 50_000, 100  # a commercial tagger knows about 11,000 concepts

_FILE = Path(__file__).with_name("candidates.txt")
_FREQUENT_WORDS = 1000
_HEADERS = frozenset("topic topics candidate candidates tag tags label labels keyword keywords".split())
_MARKER = re.compile(r"^(?:[-*•]|\d+[.)])\s+")


@dataclass(frozen=True)
class Candidates:
    topics: tuple[str, ...]
    tags: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by photo id; an album has its photos'

    def of(self, story: Story) -> list[str]:
        return [tag for photo in story.photos for tag in self.tags.get(photo.stem.lower(), ())]


def read_candidates(source: str, stories: Iterable[Story] = ()) -> Candidates:
    """`packaged`, the `frequent` words of these stories, a file of topics, or JSON of photos' tags."""
    name, tags = source.strip().lower(), dict[str, list[str]]()
    if name == FREQUENT:
        if not (topics := _frequent(stories)):
            raise TaleframeError(f"`{FREQUENT}` candidates need stories with sentences. Use `{PACKAGED}`.")
    elif (path := _FILE if name == PACKAGED else user_path(source)).suffix.lower() == ".json":
        tags = _tags(path)
        topics = [tag for own in tags.values() for tag in own]
    else:
        topics = _listed(read_text(path))
    if not (distinct := tuple(dict.fromkeys(topics))):
        raise TaleframeError(f"{source} lists no topic. Write one on each line.")
    if len(distinct) > MAX_CANDIDATES:
        raise TaleframeError(f"{source} is over the limit of {MAX_CANDIDATES:,} topics. Shorten it.")
    if long := next((topic for topic in distinct if len(topic) > MAX_CHARACTERS), None):
        raise TaleframeError(
            f"{source}: the topic {long:.30}… is over the limit of {MAX_CHARACTERS} characters. "
            "Write one short phrase on each line."
        )
    return Candidates(distinct, tags)


def _frequent(stories: Iterable[Story]) -> list[str]:
    passages = (passage for story in stories for passage in scored_passages(story))
    counts = Counter(word for passage in passages for phrase in phrases(passage) for word in phrase)
    return [word for word, _ in counts.most_common(_FREQUENT_WORDS)]


def _listed(text: str) -> list[str]:
    """Lines or cells, less comments, list markers, and a spreadsheet's header with any title above it."""
    lines = [line for line in map(str.strip, text.split("\n")) if not line.startswith("#")]
    rows = [cells for line in lines if (cells := _cells(_MARKER.sub("", line)))]
    start = next((at + 1 for at, row in enumerate(rows[:3]) if row[0].rstrip(":") in _HEADERS), 0)
    columns = 1 if start else None  # under a header, the other columns are notes
    return [cell for row in rows[start:] for cell in row[:columns]]


def _cells(line: str) -> list[str]:
    cells = (one_line(cell).strip('" ').lower() for cell in re.split(r"[,;\t|]", line))
    return [cell for cell in cells if any(map(str.isalnum, cell))]


def _tags(path: Path) -> dict[str, list[str]]:
    tags = {}
    for photo, given in read_json(path).items():
        listed = [given] if isinstance(given, str) else given
        if not isinstance(listed, list) or not all(isinstance(tag, str) for tag in listed):
            raise TaleframeError(
                f'{path}: the tags of {photo:.60} are not a list such as ["beach"]. Mend them.'
            )
        tags[Path(photo.strip()).stem.lower()] = [cell for tag in listed for cell in _cells(tag)]
    return tags
