"""Rate how close a story's topic is to a given one, for the two topic rewards."""

from collections.abc import Callable, Sequence

from torch.nn.functional import cosine_similarity

from taleframe.encoders.store import FeatureStore
from taleframe.rewards.base import Reward, Sample
from taleframe.topics.rake import language_topic


def consistency(phrases: FeatureStore, wanted: Callable[[Sample], str]) -> Reward:
    """Return a reward that gives each passage the cosine of its story's topic and the `wanted` one.

    The reward is 0 if either topic is empty.
    """

    def rate(samples: Sequence[Sample]) -> list[list[float]]:
        pairs = [(language_topic(sample.passages), wanted(sample)) for sample in samples]
        cosines = {}
        if whole := [pair for pair in dict.fromkeys(pairs) if all(pair)]:
            vectors = phrases.vectors([phrase for pair in whole for phrase in pair])
            cosines = dict(zip(whole, cosine_similarity(vectors[::2], vectors[1::2]).tolist(), strict=True))
        return [[cosines.get(pair, 0.0)] * len(a.passages) for pair, a in zip(pairs, samples, strict=True)]

    return rate
