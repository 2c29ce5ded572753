"""The decoding loop."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch

from taleframe.decoding.choosers import CHOOSERS, Chooser
from taleframe.decoding.filters import Filter, filters_for
from taleframe.decoding.guidance import Guided
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import Draft, Row, Step, Stepper, Tokens, Vocabulary
from taleframe.errors import TaleframeError


@torch.inference_mode()
def decode(
    stepper: Stepper,
    vocabulary: Vocabulary,
    settings: Decoding,
    lengths: Sequence[int],
    seeds: Sequence[int],
    filters: Sequence[Filter] = (),
) -> Iterator[tuple[int, Tokens]]:
    """Tell `lengths[a]` passages for each album a. Yields (album, passage) as each one is settled."""
    if settings.guidance:
        stepper = Guided(stepper, settings.guidance)
    chooser = CHOOSERS[settings.decoder](settings, vocabulary.end, seeds)
    filters = [*filters, *filters_for(settings, vocabulary)]
    rows = [Row(album) for album in range(len(lengths))]
    while rows := [row for row in rows if len(row.told) < lengths[row.album]]:
        ended = _write_passage(stepper, chooser, filters, rows)
        for at, row in enumerate(rows):
            best = max(ended[row.album], key=lambda draft: draft.log_prob / len(draft.tokens))
            passage = best.tokens[:-1] if best.tokens[-1] == vocabulary.end else best.tokens
            rows[at] = Row(row.album, (*row.told, passage))
            yield row.album, passage


def _write_passage(
    stepper: Stepper, chooser: Chooser, filters: Sequence[Filter], rows: Sequence[Row]
) -> dict[int, list[Draft]]:
    """Each album's ended drafts of its next passage."""
    ended: dict[int, list[Draft]] = defaultdict(list)
    drafts = [Draft(row) for row in rows]
    step: Step | None = stepper.start(rows)
    while step is not None:
        log_probs = (step.logits.cpu() / chooser.settings.temperature).log_softmax(-1)  # (drafts, vocabulary)
        for draft, own in zip(drafts, log_probs, strict=True):
            for apply in filters:
                apply(draft, own)
        if not log_probs.amax(-1).isfinite().all():
            raise TaleframeError("The model has no word left to say. Tell fewer photos, or retrain it.")
        chosen, step = chooser.advance(chooser.choose(drafts, log_probs), stepper)
        for draft in chosen:
            if draft.ended:
                ended[draft.row.album].append(draft)
        drafts = [draft for draft in chosen if not draft.ended]
    return ended
