"""Word lists: the pronouns of each voice, names that take a capital, and offensive words."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from tokenizers import Tokenizer

PRONOUNS = {
    "we": frozenset("we us our ours ourselves".split()),
    "i": frozenset("i me my mine myself".split()),
    "they": frozenset("they them their theirs themselves".split()),
}
ONLY_VOICE = "we"  # of a model for readers that has no prompt to choose one, and would drift between several
# For each voice, the pronouns that would bring in another narrator.
FOREIGN_PRONOUNS = {"we": PRONOUNS["i"], "i": PRONOUNS["we"], "they": PRONOUNS["we"] | PRONOUNS["i"]}


def uses(passage: str, pronouns: frozenset[str]) -> bool:
    """Return whether the passage has one of these pronouns."""
    return not pronouns.isdisjoint(re.findall(r"\w+", passage.lower()))


def voice_of(passages: Sequence[str]) -> str:
    """Return the voice whose pronouns most passages use."""
    we, i = (sum(uses(passage, PRONOUNS[voice]) for passage in passages) for voice in ("we", "i"))
    return "they" if we == i == 0 else "we" if we >= i else "i"


FEASTS = frozenset("Christmas Easter Halloween Thanksgiving Santa July".split())  # a photo can show these
# Without March and May, which are also other words.
CALENDAR = frozenset(
    """Monday Tuesday Wednesday Thursday Friday Saturday Sunday January February April June August September
    October November December""".split()
)


def capitalise(tokenizer: Tokenizer, text: str) -> str:
    """Give names such as Christmas and July their capitals.

    A byte-pair vocabulary lists pieces by frequency, so a name's capitalised form comes far earlier.
    """

    def cased(match: re.Match[str]) -> str:
        lower, upper = (tokenizer.token_to_id("Ġ" + form) for form in (match[0], match[0].capitalize()))
        is_name = upper is not None and (lower > 3 * upper if lower else upper < 25_000)
        return match[0].capitalize() if is_name else match[0]

    return re.sub(r"(?<= )(?!none|march)[a-z]{3,}\b(?!'t)", cased, text)


def is_offensive(passages: Sequence[str]) -> bool:
    """Return whether passages in the scoring form hold a word of the offensive list."""
    words = " ".join(passages).split()
    return any(tuple(words[at : at + n]) in _phrases() for at in range(len(words)) for n in (1, 2, 3))


@cache
def _phrases() -> set[tuple[str, ...]]:
    # The package's own matcher tries every spelling of every word, which is too slow for a corpus.
    listed = files("better_profanity").joinpath("profanity_wordlist.txt").read_text(encoding="utf-8")
    return {tuple(line.lower().split()) for line in listed.splitlines() if line.strip()}
