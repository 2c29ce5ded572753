"""Flag the raters who may not have read the stories."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median

from taleframe.study.ratings import Rating

MIN_MEDIAN_SECONDS = 5
SAME_SHARE = 0.9
FEWEST_TO_FLAG = 4


def flags(ratings: Iterable[Rating]) -> dict[str, str]:
    """Return the reason for each flagged rater: nearly always the same answers, or very quick ones."""
    given = defaultdict[str, list[Rating]](list)
    found = {}
    for each in ratings:
        given[each.rater].append(each)
    for rater, own in sorted(given.items()):
        reasons = []
        times = [each.seconds for each in own if each.seconds is not None]
        same = Counter(tuple(each.scores.items()) for each in own).most_common(1)[0][1]
        if len(own) >= FEWEST_TO_FLAG and same >= SAME_SHARE * len(own):
            reasons.append(f"the same answers for {same} of {len(own)} stories")
        if len(times) >= FEWEST_TO_FLAG and median(times) < MIN_MEDIAN_SECONDS:
            reasons.append(f"a median of {median(times):.1f} seconds a story")
        if reasons:
            found[rater] = "; ".join(reasons)
    return found
