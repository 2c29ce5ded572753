"""Whether a trained model looks at its photos: its validation loss must rise when they are shuffled."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from more_itertools import chunked

from taleframe.metrics.base import Statistics
from taleframe.metrics.significance import Resampler, interval
from taleframe.story import Story
from taleframe.storytellers.base import Example, Prompt, Storyteller
from taleframe.storytellers.style.selection import random_subset
from taleframe.training.data import StoryEncoder
from taleframe.writers.generation import voice_for
from taleframe.writers.trained import TrainedWriter, heading_for

_STORIES = 60
_AT_ONCE = 6
_RESAMPLES = 1000


@dataclass(frozen=True)
class ShuffleTest:
    loss: float  # for each token
    shuffled: float
    low: float  # the 95% interval of the rise, over stories
    high: float

    @property
    def passed(self) -> bool:
        return self.low > 0


def measure(writer: TrainedWriter, validation: Sequence[Story]) -> ShuffleTest | None:
    """Run the test, unless there are too few validation stories to exchange photos."""
    stories = [
        replace(story, voice=voice_for(writer, story)) for story in random_subset(validation, _STORIES)
    ]
    return writer.run(partial(_compare, stories))


def _compare(stories: Sequence[Story], storyteller: Storyteller) -> ShuffleTest | None:
    encode = StoryEncoder(storyteller.store, captions=storyteller.reads_captions)
    examples = [
        Example(
            Prompt(
                views,
                heading_for(storyteller, story),
                story.voice,
            ),
            story.sentences,
        )
        for story, views in encode(stories)
    ]
    if len(examples) < 2:
        return None
    pool = [view for example in examples for view in example.prompt.views]
    dealt = iter(random.Random(0).sample(pool, len(pool)))
    mixed = [
        replace(e, prompt=replace(e.prompt, views=tuple(next(dealt) for _ in e.passages))) for e in examples
    ]
    own, shuffled = (_losses(storyteller, each) for each in (examples, mixed))
    draws = Resampler(len(examples), _RESAMPLES, 0)
    low, high = interval(draws.bootstrap(shuffled) - draws.bootstrap(own))
    assert low is not None and high is not None
    return ShuffleTest(
        float(own.pool(own.rows.sum(0))), float(shuffled.pool(shuffled.rows.sum(0))), low, high
    )


@torch.inference_mode()
def _losses(storyteller: Storyteller, examples: Sequence[Example]) -> Statistics:
    rows = []
    for some in chunked(examples, _AT_ONCE):
        for passages in storyteller.log_probs(some):
            tokens = torch.cat(passages)
            rows.append((-float(tokens.sum()), len(tokens)))
    return Statistics(np.array(rows, float), lambda sums: sums[..., 0] / sums[..., 1])
