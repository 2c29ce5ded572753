"""How well a human story is told, from its words alone.

A model writes like the stories it is given, and most of VIST is vague or merely describes. The weights
below were set by reading what they rank first. All text here is in the scoring form.
"""

import re
from collections import Counter
from collections.abc import Sequence

from taleframe.storytellers.style.words import FOREIGN_PRONOUNS, PRONOUNS, uses
from taleframe.topics.words import is_content, is_past, stems

_FILLER = re.compile(
    r"\b(very|really|so (much|many)|lots? of|a lot|(great|good|wonderful|fun) (time|day)|fun|amazing|awesome"
    r"|interesting|beautiful|nice|cool|great|there (was|were)|some of|got to|decided to|all of)\b"
)
_ABOUT_PICTURES = re.compile(
    r"\b(pictures?|photos?|photograph\w*|pics?|images?|selfies?|camera|pos(e|ed|ing)|shots?)\b"
)
_PRESENT = re.compile(
    r"\b(is|are|am|has|here|you|your|will|looks|loves|'re|'m|'ll|today|tonight|yesterday)\b"
    r"|\b(it|he|she|that) 's"
)
_DESCRIBES = re.compile(r"^(the|a|an|this|these|some|there|two|three)\b.*\b(was|were) \w+ing\b")
_STRANGER = re.compile(r"\b(the|this) (man|woman|guy|lady|girl|boy)\b")
# A photo cannot show that someone is the narrator's wife, so a model that learns this invents relatives.
_KIN = re.compile(
    r"\b(wife|husband|(boy|girl)friend|son|daughter|brother|sister|mom|dad|mother|father|uncle|aunt|cousin)s?\b"
)
_MOVES_ON = re.compile(
    r"\b(then|after|afterwards?|later|next|when|while|before|until|soon|along the way|as we|as i"
    r"|but|because|even)\b"
)
_CLOSES = re.compile(
    r"\b(end|ended|finally|finished|finish|last|home|before|after|afterwards?|goodbye|remember|forget"
    r"|memor\w+|worth|perfect|wrapped|capped|next (year|time))\b"
)
_UNTIDY = re.compile(r"[^a-z0-9 .,!?'\[\]-]|\.\.|[.!?] [.!?,]|\w\.\w|''")


def of_passage(passage: str, captions: str, voice: str, frequency: Counter[str], last: bool) -> float:
    """Score a passage: about 0 if it is barely worth learning from, and up to about 5."""
    words = passage.split()
    shown = len(stems(passage) & stems(captions)) if captions else 1
    unshown = sum(map(is_content, words)) - shown
    score = (-1.0, 1.5, 2.6, 3.0)[min(shown, 3)] - 0.3 * max(0, unshown - 4)
    score += 0.7 * (10 <= len(words) <= 18) - 0.6 * max(0, 8 - len(words)) - 0.4 * max(0, len(words) - 21)
    score += 0.6 * bool(_MOVES_ON.search(passage)) + 0.5 * uses(passage, PRONOUNS[voice])
    score += 1.2 * (last and bool(_CLOSES.search(passage)))
    score -= 0.7 * len(_FILLER.findall(passage)) + 1.0 * len(re.findall(r"\b(very|really)\b", passage))
    score -= 0.8 * sum(frequency[word] < 2 for word in words)  # mostly misspellings
    faults = (
        (2.0, not any(map(is_past, words))),
        (2.0, _PRESENT.search(passage)),
        (3.0, _ABOUT_PICTURES.search(passage)),
        (1.5, _DESCRIBES.search(passage)),
        (1.0 if voice == "they" else 2.0, _STRANGER.search(passage)),
        (1.0, _KIN.search(passage)),
        (5.0, uses(passage, FOREIGN_PRONOUNS[voice])),
        (4.0, _UNTIDY.search(passage)),
        (2.0, not passage.endswith((".", "!"))),
        (0.7, re.search(r"[.!?] \w", passage)),
    )
    return score - sum(cost for cost, found in faults if found)


def of_story(passages: Sequence[str], qualities: Sequence[float], voice: str) -> float:
    """Score a story by its mean and worst passage, and by whether it keeps its narrator and closes."""
    narrated = [uses(passage, PRONOUNS[voice]) for passage in passages]
    openings = {tuple(passage.split()[:2]) for passage in passages}
    score = 0.8 * sum(qualities) / len(qualities) + 0.2 * min(qualities) + 0.25 * len(passages)
    score += 0.8 * (narrated[0] or voice == "they") + 0.3 * narrated[-1] + 0.5 * (sum(narrated) >= 2)
    return score + 0.5 * bool(_CLOSES.search(passages[-1])) - 0.3 * (len(passages) - len(openings))
