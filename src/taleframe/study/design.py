"""Assign items to raters.

A rater meets each system equally often and no sequence twice. Each item gets the same number of ratings.
"""

import random
from dataclasses import dataclass

from taleframe.errors import TaleframeError

PAPER_ITEMS_FOR_A_RATER = 32
MAX_RATINGS = 200_000  # the paper has 2,400
_SWAPS_FOR_EACH_RATING = 5

Item = tuple[int, int]  # a sequence and a system


@dataclass(frozen=True)
class Design:
    systems: int
    sequences: int
    ratings: int  # of each item
    per_rater: int

    @classmethod
    def of(cls, systems: int, sequences: int, ratings: int, per_rater: int | None) -> "Design":
        """Return a balanced design, or raise an error that names counts which can be balanced.

        If `per_rater` is None, it is the paper's count, or the nearest below it that can be balanced.
        """
        if min(sequences, ratings, 1 if per_rater is None else per_rater) < 1:
            raise TaleframeError("The counts of sequences, ratings and items for a rater must be 1 or more.")
        if systems * sequences * ratings > MAX_RATINGS:
            raise TaleframeError(
                f"The study is over the limit of {MAX_RATINGS:,} ratings. Use fewer sequences."
            )
        if sequences < systems:
            raise TaleframeError(
                f"A rater meets all {systems} systems and no sequence twice, which {sequences} sequences "
                f"cannot give. Use {systems} or more."
            )
        possible = [systems * n for n in range(1, sequences // systems + 1) if sequences * ratings % n == 0]
        if per_rater is None:
            per_rater = max([possible[0], *(n for n in possible if n <= PAPER_ITEMS_FOR_A_RATER)])
        if per_rater not in possible:
            reason = (
                f"{systems * sequences * ratings:,} ratings do not divide among raters of {per_rater} items"
            )
            if per_rater > sequences:
                reason = f"A rater of {per_rater} items would see one of the {sequences} sequences twice"
            elif per_rater % systems:
                reason = f"A rater of {per_rater} items cannot meet {systems} systems equally"
            nearest = sorted(sorted(possible, key=lambda n: abs(n - per_rater))[:3])
            raise TaleframeError(f"{reason}. Set `per_rater` to {' or '.join(map(str, nearest))}.")
        return cls(systems, sequences, ratings, per_rater)

    @property
    def raters(self) -> int:
        return self.systems * self.sequences * self.ratings // self.per_rater

    def lists(self, rng: random.Random) -> list[list[Item]]:
        """Return each rater's items, in the order in which they are shown."""
        each = self.per_rater // self.systems
        # seen[rater][place] is a sequence, and place // each its system. Going round keeps every rule.
        seen = [[(r * each + n) % self.sequences for n in range(self.per_rater)] for r in range(self.raters)]
        # But it gives some raters the very same items. Swaps within a system mix them, and break no rule.
        for _ in range(_SWAPS_FOR_EACH_RATING * self.raters * self.per_rater):
            ours, theirs = rng.choices(seen, k=2)
            here = rng.randrange(self.per_rater)
            there = here - here % each + rng.randrange(each)
            if ours[here] not in theirs and theirs[there] not in ours:
                ours[here], theirs[there] = theirs[there], ours[here]
        lists = [[(sequence, place // each) for place, sequence in enumerate(own)] for own in seen]
        return [rng.sample(own, len(own)) for own in lists]
