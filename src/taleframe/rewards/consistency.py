"""What the two topic rewards share: how close a story's own topic is to a given one."""

from collections.abc import Callable, Sequence

from torch.nn.functional import cosine_similarity

from taleframe.encoders.store import FeatureStore
from taleframe.rewards.base import Attempt, Reward
from taleframe.topics.rake import language_topic


def consistency(phrases: FeatureStore, wanted: Callable[[Attempt], str]) -> Reward:
    """The cosine of the two phrases, for every passage. It is 0 if either is empty."""

    def rate(attempts: Sequence[Attempt]) -> list[list[float]]:
        pairs = [(language_topic(attempt.passages), wanted(attempt)) for attempt in attempts]
        cosines = {}
        if whole := [pair for pair in dict.fromkeys(pairs) if all(pair)]:
            vectors = phrases.vectors([phrase for pair in whole for phrase in pair])
            cosines = dict(zip(whole, cosine_similarity(vectors[::2], vectors[1::2]).tolist(), strict=True))
        return [[cosines.get(pair, 0.0)] * len(a.passages) for pair, a in zip(pairs, attempts, strict=True)]

    return rate
