"""Which corpus the next epoch takes: captions, stories, or stories with the contrastive loss."""

import math
from collections.abc import Sequence
from itertools import takewhile

from taleframe.storytellers.base import Epoch
from taleframe.storytellers.prefix.settings import DataSettings

CAPTIONS = "captions"
STORIES = "stories"
CONTRAST = "contrast"


def next_stage(done: Sequence[Epoch], settings: DataSettings, epochs: int) -> str | None:
    """Return the next stage, or None at the end. The corpus changes when its loss stops falling."""
    last_stage = max(0, epochs - settings.contrast_from)
    contrasted = sum(epoch.stage == CONTRAST for epoch in done)
    if contrasted or len(done) >= epochs - last_stage:
        return CONTRAST if contrasted < last_stage else None
    if not settings.curriculum:
        return STORIES
    if not done:
        return settings.begin_with
    stage = done[-1].stage
    improved = _is_best(done)
    in_a_row = len(list(takewhile(lambda epoch: epoch.stage == stage, reversed(done))))
    if stage == CAPTIONS:
        return CAPTIONS if improved and in_a_row < settings.caption_epochs else STORIES
    if improved:
        return STORIES
    if in_a_row > 1:
        return CAPTIONS
    return CONTRAST if last_stage else None  # a visit to the captions did not help


def reachable(settings: DataSettings, epochs: int) -> set[str]:
    """Return the stages that a run may come to, whatever its losses."""
    early = min(epochs, settings.contrast_from)
    opens_with_captions = settings.curriculum and settings.begin_with == CAPTIONS
    possible = {
        CAPTIONS: early > (0 if opens_with_captions else 2) and settings.curriculum,
        STORIES: early > (1 if opens_with_captions else 0),
        CONTRAST: epochs > early,
    }
    return {stage for stage, can in possible.items() if can}


def _is_best(done: Sequence[Epoch]) -> bool:
    """Return whether the last epoch set its corpus's best loss. With nothing held out, every epoch does."""
    *earlier, last = done
    losses = [e.validation_loss for e in earlier if e.stage == last.stage and e.validation_loss is not None]
    return last.validation_loss is None or last.validation_loss < min(losses, default=math.inf)
