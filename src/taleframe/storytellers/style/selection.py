"""Choosing the stories and the passages to learn from."""

import re
from collections import Counter
from collections.abc import Sequence

from taleframe.files import digest
from taleframe.story import Story, scored_passages
from taleframe.storytellers.style import quality
from taleframe.storytellers.style.words import ONLY_VOICE
from taleframe.text import scoring_form

BARE_PLACEHOLDER = re.compile(r"\b(location|organization)\b")
_PLACEHOLDER = re.compile(r"\[\w+\]")


def random_subset(stories: Sequence[Story], most: int) -> list[Story]:
    """Return `most` stories at random, the same for every seed. With 0, return all."""
    return sorted(stories, key=lambda story: digest(story.id))[: most or None]


def by_quality(stories: Sequence[Story], *, placeholders: bool) -> list[tuple[int, int]]:
    """Rank all passages, the best told first. Each is its story's index and its place there."""
    texts = [scored_passages(story) for story in stories]
    frequency = Counter(word for text in texts for passage in text for word in passage.split())
    qualities = {}
    for number, (story, text) in enumerate(zip(stories, texts, strict=True)):
        for at, passage in enumerate(text):
            anonymous = _PLACEHOLDER.search(passage) or (
                story.anonymised and BARE_PLACEHOLDER.search(passage)
            )
            if placeholders or not anonymous:
                shown = scoring_form(" ".join(story.captions[at])) if story.captions else ""
                qualities[number, at] = quality.of_passage(
                    passage, shown, ONLY_VOICE, frequency, at == len(text) - 1
                )
    return sorted(qualities, key=lambda place: -qualities[place])
