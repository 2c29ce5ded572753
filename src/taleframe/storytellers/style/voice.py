"""Who tells a story, as its pronouns show."""

import re
from collections.abc import Sequence

PRONOUNS = {
    "we": frozenset("we us our ours ourselves".split()),
    "i": frozenset("i me my mine myself".split()),
    "they": frozenset("they them their theirs themselves".split()),
}
ONLY_VOICE = "we"  # of a model for readers that has no prompt to choose one, and would drift between several


def foreign_to(voice: str) -> frozenset[str]:
    """The pronouns that would bring in another narrator."""
    return frozenset().union(*(PRONOUNS[other] for other in ("we", "i") if other != voice))


def uses(passage: str, pronouns: frozenset[str]) -> bool:
    return not pronouns.isdisjoint(re.findall(r"\w+", passage.lower()))


def voice_of(passages: Sequence[str]) -> str:
    we, i = (sum(uses(passage, PRONOUNS[voice]) for passage in passages) for voice in ("we", "i"))
    return "they" if we == i == 0 else "we" if we >= i else "i"
