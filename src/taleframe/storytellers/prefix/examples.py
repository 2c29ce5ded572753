"""Training examples. Each is one passage of a story, or one caption, with those before it as context."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from taleframe.story import Story, album_of, album_text, has_captions, scored_passages
from taleframe.storytellers.base import Encoded, Example, Prompt, View
from taleframe.storytellers.style import titles
from taleframe.storytellers.style.selection import BARE_PLACEHOLDER, by_quality
from taleframe.storytellers.style.words import is_offensive
from taleframe.text import reading_form
from taleframe.topics.phrase import topic_of


def of_stories(encoded: Encoded) -> list[Example]:
    """Make an example of each passage."""
    return [each for story, views in encoded for each in _one_by_one(story, views, story.sentences)]


def of_captions(encoded: Encoded) -> list[Example]:
    """Make an example of each caption, with a caption of the photo before it as context."""
    found: dict[tuple[View, str], Example] = {}
    for story, views in encoded:
        for turn in range(max(map(len, story.captions)) if has_captions(story) else 0):
            captions = tuple(_as_written(each[turn % len(each)]) for each in story.captions)
            for key, example in zip(
                zip(views, captions, strict=True), _one_by_one(story, views, captions), strict=True
            ):
                found.setdefault(key, example)
    return list(found.values())


def place_of(example: Example) -> int:
    """Return the place of the one passage that the example learns."""
    return sum(range(len(example.passages))) - sum(example.context_only)


def titled(stories: Sequence[Story], share: float, capitalise: Callable[[str], str]) -> list[Story]:
    """Give this share of the untitled stories their topic as a title, in a form that people type."""
    mentions = titles.mentions(stories if share else ())

    def with_title(story: Story) -> Story:
        rng = random.Random(f"{story.id} title")
        if story.title or rng.random() >= share:
            return story
        text = [BARE_PLACEHOLDER.sub(",", passage) for passage in scored_passages(story)]
        topic = story.topic or topic_of(text, mentions[album_of(story)])
        return replace(story, title=capitalise(reading_form(titles.title_for(text[0], topic, "", rng))))

    return [with_title(story) for story in stories]


def for_readers(encoded: Encoded, capitalise: Callable[[str], str]) -> Encoded:
    """Return the inoffensive stories, in the reading form."""

    def tidy(story: Story) -> Story:
        if not story.anonymised:  # a user's own text is learnt as it was typed
            return story
        return replace(story, sentences=tuple(capitalise(reading_form(text)) for text in story.anonymised))

    return [(tidy(story), views) for story, views in encoded if not is_offensive(scored_passages(story))]


def best_told(encoded: Encoded, most: int, *, placeholders: bool) -> list[Example]:
    """Make examples of the `most` passages of highest quality, or with 0 all of them."""
    examples = [list(_one_by_one(story, views, story.sentences)) for story, views in encoded]
    ranked = by_quality([story for story, _ in encoded], placeholders=placeholders)
    return [examples[number][at] for number, at in ranked[: most or None]]


def _one_by_one(story: Story, views: tuple[View, ...], passages: tuple[str, ...]) -> Iterator[Example]:
    prompt = Prompt(views, album_text(story.title, story.description))
    return (Example(prompt, passages, _all_but(at, len(passages))) for at in range(len(passages)))


@cache
def _all_but(place: int, length: int) -> frozenset[int]:
    return frozenset(range(length)) - {place}


@cache
def _as_written(caption: str) -> str:
    return reading_form(caption, keep_placeholders=True) if caption.islower() else caption


def context_of(album: str, earlier: Sequence[str], length: int) -> str:
    """Join the last `length` passages. While there are fewer, the album's text comes before them."""
    return " ".join(filter(None, [album, *earlier[-length:]][-length:]))
