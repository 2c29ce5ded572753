"""The decoding loop."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch

from taleframe.decoding.choosers import CHOOSERS, Chooser
from taleframe.decoding.filters import Filter, filters_for
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import GuidedStepper, Hypothesis, Row, Step, Stepper, Tokens, Vocabulary
from taleframe.errors import TaleframeError


@torch.inference_mode()
def decode(
    stepper: Stepper,
    vocabulary: Vocabulary,
    settings: Decoding,
    lengths: Sequence[int],
    seeds: Sequence[int],
    filters: Sequence[Filter] = (),
    begun: Sequence[tuple[Tokens, ...]] = (),
) -> Iterator[tuple[int, Tokens]]:
    """Tell `lengths[a]` passages for each album a. Yields (album, passage) as each one is settled.

    `begun[a]` are its first passages, which count towards its length and are not yielded.
    """
    if settings.guidance:
        stepper = GuidedStepper(stepper, settings.guidance)
    chooser = CHOOSERS[settings.decoder](settings, vocabulary.end, seeds)
    filters = [*filters, *filters_for(settings, vocabulary)]
    width = settings.beams if settings.decoder == "beam" and settings.whole_story else 1
    # The stories still in the running, each with the sum of its passages' scores.
    begun = begun or [()] * len(lengths)
    totals = {Row(album, told): 0.0 for album, told in enumerate(begun) if len(told) < lengths[album]}
    while totals:
        # A beam that runs on begins its next passage with the mean score of its earlier ones.
        hypotheses = [
            Hypothesis(row, log_prob=total / max(1, len(row.told))) for row, total in totals.items()
        ]
        ended = _write_passage(stepper, chooser, filters, hypotheses)
        before = totals
        totals = {}
        for album in sorted(ended):
            ranked = sorted(ended[album], key=_score, reverse=True)
            rows = [Row(album, (*d.row.told, _without(vocabulary.end, d.tokens))) for d in ranked[:width]]
            last = len(rows[0].told) == lengths[album]
            if width == 1:
                yield album, rows[0].told[-1]
            elif last:
                yield from ((album, passage) for passage in rows[0].told[len(begun[album]) :])
            for row, hypothesis in zip([] if last else rows, ranked, strict=False):
                totals[row] = before[hypothesis.row] + _score(hypothesis) if width > 1 else 0.0


def _score(hypothesis: Hypothesis) -> float:
    return hypothesis.log_prob / len(hypothesis.tokens)


def _without(end: int, tokens: Tokens) -> Tokens:
    return tokens[:-1] if tokens[-1] == end else tokens


def _write_passage(
    stepper: Stepper, chooser: Chooser, filters: Sequence[Filter], hypotheses: Sequence[Hypothesis]
) -> dict[int, list[Hypothesis]]:
    """Each album's ended hypotheses of its next passage, from empty ones."""
    ended: dict[int, list[Hypothesis]] = defaultdict(list)
    step: Step | None = stepper.start([hypothesis.row for hypothesis in hypotheses])
    while step is not None:
        log_probs = (step.logits.cpu() / chooser.settings.temperature).log_softmax(
            -1
        )  # (hypotheses, vocabulary)
        for hypothesis, own in zip(hypotheses, log_probs, strict=True):
            for apply in filters:
                apply(hypothesis, own)
        if not log_probs.amax(-1).isfinite().all():
            raise TaleframeError("The model has no word left to say. Tell fewer photos, or retrain it.")
        chosen, step = chooser.advance(chooser.choose(hypotheses, log_probs), stepper)
        for hypothesis in chosen:
            if hypothesis.ended:
                ended[hypothesis.row.album].append(hypothesis)
        hypotheses = [hypothesis for hypothesis in chosen if not hypothesis.ended]
    return ended
