"""The adapter's training examples, and its one stage."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tokenizers import Tokenizer

from taleframe.story import Story
from taleframe.storytellers.base import Encode, Example, Plan, Prompt, Stage, View, require_some
from taleframe.storytellers.style.words import capitalise
from taleframe.storytellers.vlm.curation import Curated, curate
from taleframe.storytellers.vlm.prompt import TURNS
from taleframe.storytellers.vlm.settings import DataSettings

_SINGLE_SHARE = 0.04  # stories whose opening also teaches the story of one photo
_TITLE_CASE_SHARE = 0.2


@dataclass(frozen=True)
class TopicExample(Example):
    """An example whose one passage is the answer to what the album is about."""


def plan(
    train: Sequence[Story],
    validation: Sequence[Story],
    encode: Encode,
    settings: DataSettings,
    tokenizer: Tokenizer,
    epochs: int,
    seed: int,
) -> Plan:
    choose = partial(
        curate, drop_offensive=settings.drop_offensive, capitalise=partial(capitalise, tokenizer), seed=seed
    )
    chosen = {each.story.id: each for each in choose(train, settings.stories)}
    examples = [
        example
        for story, views in encode([each.story for each in chosen.values()])
        for example in _examples(
            chosen[story.id], views, settings, random.Random(f"{seed} {story.id} examples")
        )
    ]
    require_some(examples)
    held_out = [
        example
        for story, views in encode([each.story for each in choose(validation, settings.validation_stories)])
        for example in _in_turns(Example(Prompt(views, story.title, story.voice), story.sentences))
    ]
    stage = Stage("stories", examples, held_out)
    told = replace(stage, examples=[each for each in examples if not isinstance(each, TopicExample)])
    return Plan(lambda done: stage if len(done) < epochs else None, [stage] * epochs, stories=told)


def _examples(
    curated: Curated, views: tuple[View, ...], settings: DataSettings, rng: random.Random
) -> list[Example]:
    story = curated.story
    title = curated.story.title
    if rng.random() < _TITLE_CASE_SHARE:
        title = re.sub(r"\b[a-z](?=\w{3})", lambda letter: letter[0].upper(), title)
    seen = tuple("" if rng.random() < settings.blind_share else view for view in views)
    examples = _in_turns(Example(Prompt(seen, title, story.voice), story.sentences, curated.weak))
    if story.topic and rng.random() < settings.topic_share:
        examples.append(TopicExample(Prompt(views), (story.topic,)))
    if len(views) > 1 and 0 not in curated.weak and rng.random() < _SINGLE_SHARE:
        examples.append(Example(Prompt(views[:1], title, story.voice), story.sentences[:1]))
    return examples


def _in_turns(whole: Example) -> list[Example]:
    """Split a long story into several of at most five turns, each with its opening and its ending."""
    last = len(whole.passages) - 1
    if last < TURNS:
        return [whole]
    groups = ([0, *range(start, min(start + TURNS - 2, last)), last] for start in range(1, last, TURNS - 2))
    return [
        Example(
            replace(whole.prompt, views=tuple(whole.prompt.views[i] for i in group)),
            tuple(whole.passages[i] for i in group),
            frozenset(at for at, i in enumerate(group) if i in whole.context_only),
        )
        for group in groups
        if not whole.context_only.issuperset(group)
    ]
