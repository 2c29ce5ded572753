"""Capitals for the names in lower-cased text."""

import re

from tokenizers import Tokenizer

FEASTS = frozenset("Christmas Easter Halloween Thanksgiving Santa July".split())  # a photo can show these
# Without March and May, which are also other words.
CALENDAR = frozenset(
    """Monday Tuesday Wednesday Thursday Friday Saturday Sunday January February April June August September
    October November December""".split()
)


def capitalise(tokenizer: Tokenizer, text: str) -> str:
    """Restore Christmas and July.

    A byte-pair vocabulary lists pieces by frequency, so a name's capitalised form comes far earlier.
    """

    def cased(match: re.Match[str]) -> str:
        lower, upper = (tokenizer.token_to_id("Ġ" + form) for form in (match[0], match[0].capitalize()))
        is_name = upper is not None and (lower > 3 * upper if lower else upper < 25_000)
        return match[0].capitalize() if is_name else match[0]

    return re.sub(r"(?<= )(?!none|march)[a-z]{3,}\b(?!'t)", cased, text)
