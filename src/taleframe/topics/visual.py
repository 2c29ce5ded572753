"""Find the visual topic of an album: the candidate closest, on average, to its photos."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from taleframe.encoders.features import FeatureCache, View
from taleframe.story import Story
from taleframe.topics.candidates import Candidates

DEFAULT_ENCODER = "google/siglip-base-patch16-224"


def candidate_vectors(topics: Sequence[str], store: FeatureCache) -> Tensor:
    """Return the vector of "a photo of TOPIC" for each topic."""
    return store.vectors([f"a photo of {topic}" for topic in topics])


class TopicSimilarity:
    """Computes each candidate's mean cosine to the unit vectors of an album's photos or captions.

    All texts share much of their direction, which would make one vague candidate the closest to every
    caption. So captions and candidates are compared without the candidates' mean.
    """

    def __init__(self, candidates: Tensor) -> None:
        self._candidates = candidates
        self._centre = candidates.mean(0)
        self._centred = normalize(candidates - self._centre, dim=-1)

    def __call__(self, views: Tensor, is_caption: Tensor) -> Tensor:
        captions = normalize(views[is_caption] - self._centre, dim=-1)
        return (self._candidates @ views[~is_caption].sum(0) + self._centred @ captions.sum(0)) / len(views)


class VisualTopics:
    def __init__(self, candidates: Candidates, store: FeatureCache) -> None:
        """Encode the candidates. `store` keeps the texts' vectors; the photos' may be in another."""
        self._candidates = candidates
        self._store = store
        self._closeness = TopicSimilarity(candidate_vectors(candidates.topics, store))
        self._places = {topic: at for at, topic in enumerate(candidates.topics)}

    def ranked(self, story: Story, views: Sequence[View], count: int) -> list[str]:
        """Return the `count` candidates closest to a story's photos, the closest first.

        With tags, only those of the story's photos compete, and there may be none.
        """
        is_caption = torch.tensor([isinstance(view, str) for view in views])
        scores = self._closeness(self._store.vectors(views), is_caption)
        topics: Sequence[str] = self._candidates.topics
        if self._candidates.tags:
            topics = list(dict.fromkeys(self._candidates.of(story)))
            scores = scores[[self._places[topic] for topic in topics]]
        return [topics[at] for at in scores.topk(min(count, len(topics))).indices.tolist()]
