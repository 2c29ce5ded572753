"""Favouring the words that the photo makes likelier, with no second model."""

import math
from collections.abc import Sequence
from dataclasses import replace

from taleframe.decoding.stepping import Row, Step, Stepper

# Only tokens at least this likely, relative to the likeliest, can gain: the ratio of two tiny
# probabilities is noise (Li et al., "Contrastive Decoding", 2023).
_PLAUSIBLE = math.log(0.1)


class Guided:
    """Runs a blind twin beside each row: log p + weight x (log p - log p without the photo)."""

    def __init__(self, stepper: Stepper, weight: float) -> None:
        self._stepper = stepper
        self._weight = weight

    def start(self, rows: Sequence[Row]) -> Step:
        return self._mix(
            self._stepper.start([twin for row in rows for twin in (row, replace(row, blind=True))])
        )

    def feed(self, tokens: Sequence[int]) -> Step:
        return self._mix(self._stepper.feed([token for token in tokens for _ in range(2)]))

    def reorder(self, rows: Sequence[int]) -> None:
        self._stepper.reorder([2 * row + twin for row in rows for twin in range(2)])

    def _mix(self, step: Step) -> Step:
        log_probs = step.logits.log_softmax(-1)
        seeing = log_probs[::2]
        blind = log_probs[1::2]
        gain = seeing - blind
        plausible = seeing >= seeing.amax(-1, keepdim=True) + _PLAUSIBLE
        gain = gain.where(plausible, gain.clamp(max=0))
        return Step(seeing + self._weight * gain, step.hidden[::2], step.real[::2])
