"""Find the phrase of a human story that could stand as its title.

RAKE would pick the longest run of rare words, which in five short sentences is seldom the subject. A subject
is instead a noun phrase that comes early, and that other texts about the same album share.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from taleframe.topics.words import DETERMINERS, PREPOSITIONS, VAGUE, is_content, is_past, stem, stems

_LONGEST = 3
# Who is there is rarely what the album is about.
_PEOPLE = frozenset(
    "family friend friends kids children couple girl girls boy boys wife husband crowd".split()
)
_NOT_BEFORE_A_NOUN = {"to"}  # "to visit"


def topic_of(passages: Sequence[str], mentions: Counter[str]) -> str:
    """Return the noun phrase that best names a story's subject, or "" if it has none.

    `passages` are in the scoring form. `mentions` counts the album's texts that hold each stem.
    """
    own = Counter(word for passage in passages for word in stems(passage))
    best = ""
    best_score = 0.0
    for place, passage in enumerate(passages):
        for words in _noun_phrases(passage):
            weights = [(0.2 if w in _PEOPLE else 1) * (own[stem(w)] + mentions[stem(w)]) for w in words]
            score = (max(weights) + 0.3 * (sum(weights) - max(weights))) * (3 if place == 0 else 1)
            if score > best_score:
                best = " ".join(words)
                best_score = score
    return best


def _noun_phrases(passage: str) -> Iterator[list[str]]:
    """Yield the runs of content words that follow a determiner, a preposition or a vague adjective."""
    words = passage.split()
    for at, word in enumerate(words):
        if word in DETERMINERS or word in VAGUE or word in PREPOSITIONS - _NOT_BEFORE_A_NOUN:
            run: list[str] = []
            for following in words[at + 1 :]:
                if (
                    not is_content(following)
                    or is_past(following)
                    or following.endswith(("ally", "ely", "tly"))
                ):
                    break
                if run and following.endswith("ing") and following not in ("wedding", "building", "outing"):
                    break
                run.append(following)
            if 0 < len(run) <= _LONGEST:
                yield run
