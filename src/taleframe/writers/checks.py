"""Checking a passage against what the writer was given: names, numbers, the clock and the tone.

Names are told by their capitals, and times and cheer by their words, so those checks are for English alone.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from taleframe.story import Photo
from taleframe.text import scoring_form
from taleframe.topics.words import stems
from taleframe.writers.base import Request
from taleframe.writers.facts import day_of

MOST_REQUIRED = 4  # names and numbers that one passage must hold

_WORD = re.compile(r"[^\W\d_]+")
_NUMBER = re.compile(r"\d+")
_SENTENCE_BREAK = re.compile(r"""(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)[.!?…]+|["“]|(?<!\w)['‘]""")
_FINISHED = re.compile(r"[.!?…]\W*$")
_ENGLISH = frozenset("the and of we they our their with were had it my that to at".split())
_NOT_NAMES = frozenset("i ok tv".split())
_SAME_ROOT = 5  # letters, as in Portugal and Portuguese
# Each with the hours at which it can be true, generously.
_TIMES_OF_DAY = {
    "dawn|sunrise|daybreak": range(2, 10),
    "morning|breakfast": range(13),
    "noon|midday|lunch|lunchtime": range(10, 17),
    "afternoon": range(12, 20),
    "sunset|dusk|evening|supper": (*range(15, 24), 0, 1),
    "night|midnight": (*range(16, 24), *range(7)),
}
# Such words put the time elsewhere, as in "after breakfast".
_OTHER_TIME = r"(?:after|before|since|until|till|from|next|last|previous|earlier|every|all|for|of)"
_SOLEMN = re.compile(
    r"\b(?:funeral|burial|memorial service|mourn\w*|coffin|casket|hearse|passed away|in memory of"
    r"|rest in peace|hospice|hospital|intensive care|chemo\w*|surgery|protest\w*|vigil)\b",
    re.IGNORECASE,
)
_CHEER = re.compile(
    r"!|\b(?:fun|excit\w+|thrill\w+|awesome|amazing|a blast|party|parade|festive|cheer\w*)\b", re.IGNORECASE
)


def tone_for(request: Request) -> str:
    """Return the tone that is asked for. With none, a funeral, a hospital or a protest gets "solemn"."""
    return request.tone or ("solemn" if any(map(_SOLEMN.search, _given(request))) else "")


class Checks:
    """The checks for one request, whose photos hold the descriptions that the writer reads."""

    def __init__(self, request: Request) -> None:
        self._request = request
        given = " ".join(
            [*_given(request), *request.keep, *request.captions, *map(_calendar, request.photos)]
        )
        self._words = {_fold(word) for word in _WORD.findall(given)} | _NOT_NAMES
        self._roots = {word[:_SAME_ROOT] for word in self._words if len(word) > _SAME_ROOT}
        self._numbers = set(_NUMBER.findall(given))
        typed = " ".join([request.title, request.notes, *(photo.note for photo in request.photos)])
        self._spellings = {
            _fold(word): word for word in _WORD.findall(typed) if word[0].isupper() and not word.isupper()
        }
        self._solemn = tone_for(request) == "solemn"

    def respell(self, passage: str) -> str:
        """Give names the accents and the inner capitals that the user typed, as in Zoë and McKay."""
        return _WORD.sub(
            lambda word: self._spellings.get(_fold(word[0]), word[0]) if word[0].istitle() else word[0],
            passage,
        )

    def faults(self, passages: Sequence[str], at: int) -> list[str]:
        """Return what is wrong with one passage of a story. Each fault completes "It ..."."""
        request = self._request
        passage = passages[at]
        photo = request.photos[at]
        found = []
        lacking = _lacking(photo.note, passage)
        if at == len(request.keep):  # the first that is written takes what the whole story lacks
            lacking += _lacking(request.notes, " ".join(passages))
        if lacking:
            found.append(f"leaves out {_listed(lacking[:MOST_REQUIRED])} from the notes")
        if invented := [number for number in _NUMBER.findall(passage) if number not in self._numbers]:
            found.append(f"has the number {_listed(invented)}, which was not given")
        if not _is_english(passage):
            return found
        if not _FINISHED.search(passage):
            found.append("breaks off in the middle of a sentence")
        if not lacking and _is_english(photo.note) and _ignores(passage, photo.note):
            found.append("says nothing of the note on its photo")
        if invented := [word for name in _names(passage) for word in name if not self._is_known(word)]:
            found.append(f"has the name {_listed(invented)}, which was not given")
        if photo.taken and (wrong := _wrong_times(passage, photo.taken.hour, photo.note)):
            found.append(f"speaks of {_listed(wrong)}, but the photo was taken at another time of day")
        if self._solemn and _CHEER.search(passage):
            found.append("is cheerful, but the occasion is solemn")
        return found

    def _is_known(self, word: str) -> bool:
        return _fold(word) in self._words or _fold(word)[:_SAME_ROOT] in self._roots


def _given(request: Request) -> list[str]:
    """Return all that the user or a photo says in words."""
    of_photos = (text for photo in request.photos for text in (photo.note, photo.place, photo.description))
    return [request.title, request.notes, *of_photos]


def _calendar(photo: Photo) -> str:
    day = day_of(photo)
    return f"{day:%A %B %Y} {day.day}" if day else ""


def _fold(word: str) -> str:
    """Return a word in lower case with no accents."""
    return "".join(c for c in unicodedata.normalize("NFD", word.casefold()) if not unicodedata.combining(c))


def _is_english(text: str) -> bool:
    return not _ENGLISH.isdisjoint(_WORD.findall(text.lower()))


def _names(text: str) -> list[list[str]]:
    """Return the runs of capitalised words. A sentence's first word counts only before "and" and a name."""
    names = []
    for sentence in _SENTENCE_BREAK.split(text):
        words = list(_WORD.finditer(sentence))
        opens_a_pair = len(words) > 2 and words[1][0] == "and" and words[2][0].istitle()
        end = len(sentence)
        for at, word in enumerate(words):
            if word[0][0].isupper() and (at or opens_a_pair) and word[0].lower() not in _NOT_NAMES:
                if sentence[end : word.start()] not in (" ", "-"):
                    names.append(list[str]())
                names[-1].append(word[0])
                end = word.end()
    return names


def _lacking(note: str, text: str) -> list[str]:
    """Return the note's first few names and numbers that the text lacks. One word of a name is enough."""
    words = set(_WORD.findall(text.lower()))
    # Another language may translate a name, or give all its nouns capitals.
    names = _names(note) if _is_english(note) and _is_english(text) else []
    lacking = [" ".join(name) for name in names[:MOST_REQUIRED] if words.isdisjoint(map(str.lower, name))]
    return lacking + [n for n in _NUMBER.findall(note)[:MOST_REQUIRED] if n not in _NUMBER.findall(text)]


def _ignores(passage: str, note: str) -> bool:
    """Return whether a note has content words, and the passage has none of them."""
    wanted = stems(scoring_form(note))
    return bool(wanted) and wanted.isdisjoint(stems(scoring_form(passage)))


def _wrong_times(passage: str, hour: int, note: str) -> list[str]:
    """Return the passage's times of day that the clock contradicts, unless the user's note has them too."""
    now = re.sub(rf"\b{_OTHER_TIME} (?:\w+ ){{0,2}}\w+", "", passage.lower())
    impossible = (words for words, hours in _TIMES_OF_DAY.items() if hour not in hours)
    return [
        word
        for words in impossible
        for word in re.findall(rf"\b(?:{words})\b", now)
        if word not in note.lower()
    ]


def _listed(items: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(items))
