"""Read the candidate topics, among which an album's visual topic is chosen."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PureWindowsPath

from taleframe.errors import TaleframeError
from taleframe.files import read_json, read_text, user_path
from taleframe.story import Story, scored_passages
from taleframe.text import one_line
from taleframe.topics.rake import phrases

PACKAGED = "packaged"
FREQUENT = "frequent"
MAX_CANDIDATES = 50_000  # a commercial tagger knows about 11,000 concepts
MAX_CHARACTERS = 100

_FILE = Path(__file__).with_name("candidates.txt")
_FREQUENT_WORDS = 1000
_HEADERS = frozenset("topic topics candidate candidates tags labels keyword keywords".split())
_FIRST_HEADERS = ("tag", "label", "name")  # in any cell but the first, these are topics
_MARKER = re.compile(r"^(?:[-*•]|\d+[.)])\s+")

Name = tuple[str, ...]  # of a photo: any folders, and its stem


@dataclass(frozen=True)
class Candidates:
    """The candidate topics, and each photo's tags if they came from a file of tags."""

    topics: tuple[str, ...]
    tags: Mapping[Name, Sequence[str]] = field(default_factory=dict)  # by photo

    def of(self, story: Story) -> list[str]:
        """Return the tags of a story's photos. A photo matches the longest listed ending of its path."""
        tags: list[str] = []
        for name in (_name(photo.absolute()) for photo in story.photos):
            tags += next((self.tags[name[at:]] for at in range(len(name)) if name[at:] in self.tags), ())
        return tags


def read_candidates(source: str, stories: Iterable[Story] = ()) -> Candidates:
    """Read the candidates that `source` names.

    It is "packaged", "frequent" for the commonest words of `stories`, a file of topics, or a JSON file of
    photos' tags.
    """
    name = source.strip().lower()
    tags = dict[Name, list[str]]()
    if name == FREQUENT:
        if not (topics := _frequent(stories)):
            raise TaleframeError(f"`{FREQUENT}` candidates need stories with sentences. Use `{PACKAGED}`.")
    elif (path := _FILE if name == PACKAGED else user_path(source)).suffix.lower() == ".json":
        tags = _tags(path)
        topics = [tag for own in tags.values() for tag in own]
    else:
        topics = _listed(read_text(path), path)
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


def _listed(text: str, path: Path) -> list[str]:
    """Return the topics in a file's lines or cells, without comments and list markers.

    Of a table, only the column that is headed as topics is read.
    """
    lines = (
        _MARKER.sub("", line.lstrip(" ")) for line in text.split("\n") if not line.lstrip().startswith("#")
    )
    rows = [cells for line in lines if any(cells := _cells(line, path))]
    for at, row in enumerate(rows[:3]):  # a title may stand above the header
        names = [cell.rstrip(":") for cell in row]
        named = [
            n for n, name in enumerate(names) if name in _HEADERS or (not at + n and name in _FIRST_HEADERS)
        ]
        if named:
            column = slice(named[0], named[0] + 1) if sum(map(bool, row)) > 1 else slice(None)
            rows = [each[column] for each in rows[at + 1 :]]
            break
    return [cell for row in rows for cell in row if cell]


def _cells(line: str, path: Path) -> list[str]:
    """Split a line into lower-case cells. One with no letter, such as a count, is returned empty."""
    try:
        cells = next(csv.reader([one_line(re.sub(r"[;\t|]", ",", line))], skipinitialspace=True))
    except csv.Error as error:
        raise TaleframeError(f"{path} is not a list of topics ({error}). Write one on each line.") from None
    return [cell.strip().lower() if any(map(str.isalpha, cell)) else "" for cell in cells]


def _tags(path: Path) -> dict[Name, list[str]]:
    """Read a JSON file from photos' paths to their tags."""
    tags = defaultdict[Name, list[str]](list)
    for photo, given in read_json(path).items():
        listed = [given] if isinstance(given, str) else given
        if not isinstance(listed, list) or not all(isinstance(tag, str) for tag in listed):
            raise TaleframeError(
                f'{path}: the tags of {photo:.60} are not a list such as ["beach"]. Mend them.'
            )
        tags[_name(PureWindowsPath(photo.strip()))] += filter(
            None, (c for tag in listed for c in _cells(tag, path))
        )
    return dict(tags)


def _name(photo: PurePath) -> Name:
    return tuple(
        part.lower() for part in (*photo.parent.parts, photo.stem) if part not in (photo.anchor, "..")
    )
