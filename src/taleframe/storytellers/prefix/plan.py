"""From a data set to the stages of a run."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from taleframe.progress import log
from taleframe.story import Story
from taleframe.storytellers.base import Encode, Epoch, Loss, Plan, Stage, require_some
from taleframe.storytellers.prefix import examples
from taleframe.storytellers.prefix.curriculum import CAPTIONS, CONTRAST, STORIES, next_stage, reachable
from taleframe.storytellers.prefix.settings import DataSettings
from taleframe.storytellers.style.selection import random_subset


def corpora(
    train: Sequence[Story],
    validation: Sequence[Story],
    encode: Encode,
    settings: DataSettings,
    for_readers: bool,
    capitalise: Callable[[str], str],
) -> tuple[Stage, Stage]:
    """Return one stage with all the stories' examples, and one with all the captions'."""

    def made(stories: Sequence[Story], most: int, passages: int) -> tuple[Stage, Stage]:
        encoded = encode(examples.titled(random_subset(stories, most), settings.title_share, capitalise))
        if for_readers:
            encoded = examples.for_readers(encoded, capitalise)
        if for_readers or passages:
            told = examples.best_told(encoded, passages, placeholders=not for_readers)
        else:
            told = examples.of_stories(encoded)
        return Stage(STORIES, told, ()), Stage(CAPTIONS, examples.of_captions(encoded), ())

    stories, captions = made(train, settings.stories, settings.passages)
    require_some(stories.examples)
    # Held-out passages are chosen as strictly, or the loss would rise as the model learns their manner.
    held = min(len(validation), settings.validation_stories or len(validation))
    strictness = settings.passages / min(len(train), settings.stories or len(train))
    held_stories, held_captions = made(
        validation, held, settings.passages and max(1, round(strictness * held))
    )
    return replace(stories, validation=held_stories.examples), replace(
        captions, validation=held_captions.examples
    )


def schedule(stories: Stage, captions: Stage, contrast: Loss, settings: DataSettings, epochs: int) -> Plan:
    """Return the plan that moves between these stages by the curriculum."""
    if settings.curriculum and not captions.examples:
        log.warning("The data set has no captions, so there is no curriculum.")
        settings = settings.model_copy(update={"curriculum": False})
    stages = {CAPTIONS: captions, STORIES: stories, CONTRAST: replace(stories, name=CONTRAST, loss=contrast)}

    def next_epoch(done: Sequence[Epoch]) -> Stage | None:
        if (name := next_stage(done, settings, epochs)) is None:
            return None
        visits = sum((epoch.stage == CAPTIONS) == (name == CAPTIONS) for epoch in done)
        return _part(stages[name], settings.epoch_examples, visits)

    reached = reachable(settings, epochs)
    used = [stage for name, stage in stages.items() if name in reached]
    if CAPTIONS in reached and CONTRAST not in reached:
        log.warning(
            "The run may end on the captions. For stories, set data.contrast_from below train.epochs."
        )
    # The schedule counts a story epoch for each epoch, or a caption epoch where one will come and is longer.
    done = list[Epoch]()
    planned = []
    while stage := next_epoch(done):
        rivals = [stage] if reached == {CAPTIONS} else [stage, _part(stories, settings.epoch_examples, 0)]
        planned.append(max(rivals, key=lambda each: len(each.examples)))
        done.append(Epoch(stage.name, None))
    return Plan(next_epoch, used, planned, stories)


def _part(stage: Stage, size: int, number: int) -> Stage:
    """Return the stage with only its next `size` examples, going round the corpus in one fixed order."""
    if not 0 < size < len(stage.examples):
        return stage
    order = random.Random(0).sample(stage.examples, len(stage.examples))
    return replace(
        stage, examples=[order[at % len(order)] for at in range(number * size, (number + 1) * size)]
    )
