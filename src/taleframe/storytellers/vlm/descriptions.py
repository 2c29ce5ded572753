"""Describing a photo in one sentence with the frozen SmolVLM, and keeping only what it is sure of."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from taleframe.decoding.loop import decode
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import CausalStepper
from taleframe.encoders.features import Feature
from taleframe.storytellers.vlm.storyteller import Vlm
from taleframe.text import one_line
from taleframe.topics.words import PREPOSITIONS, is_content

_QUESTION = "Describe this photo in one sentence."
_OPENING = " The photo shows"  # which keeps the answer from being a caption's fragment or a refusal
_DECODING = Decoding(max_tokens=48, min_tokens=6, story_no_repeat=4, whole_passages=True, one_sentence=True)
_REMEMBERED = 5000

_LEAST_PROBABILITY = 0.2  # asking the model whether each phrase is true found no more, and took longer
_OPENS_A_PHRASE = PREPOSITIONS - {"of", "up", "down", "out", "off"} | {
    "and",
    "that",
    "next",
    "while",
    "which",
}
_NEEDS_MORE = frozenset("of appears seems engaged filled covered surrounded dressed located set".split())
_DOUBTFUL = re.compile(r'["\d]| [A-Z]|possibly|appears')
_COUNT = re.compile(
    r"\b(?:three|four|five|six|seven|eight|nine|ten)(?= [a-z]+(?:s|en|ople)\b)", re.IGNORECASE
)


class Describer:
    """Gives a photo one sentence. `vlm` must have no adapter, which would tell a story, and invent."""

    def __init__(self, vlm: Vlm) -> None:
        self._vlm = vlm
        self._described: dict[str, str] = {}  # by the photo's content

    def __call__(self, photo: Feature) -> str:
        if photo.key not in self._described:
            if len(self._described) >= _REMEMBERED:
                del self._described[next(iter(self._described))]
            self._described[photo.key] = self._describe(photo)
        return self._described[photo.key]

    def _describe(self, photo: Feature) -> str:
        vlm = self._vlm
        question = vlm.template.question([photo], _QUESTION, _OPENING)
        stepper = CausalStepper(vlm.language, lambda rows: [question] * len(rows))
        totals = list[float]()  # the log-probability of the answer before each token
        ((_, tokens),) = decode(
            stepper, vlm.vocabulary, _DECODING, [1], [0], on_step=lambda own: totals.append(own[0].log_prob)
        )
        pieces = [vlm.vocabulary.pieces[token] for token in tokens]
        return confident_part(pieces, [math.exp(after - before) for before, after in pairwise(totals)])


def confident_part(pieces: Sequence[str], probabilities: Sequence[float]) -> str:
    """Return a description up to its first doubtful phrase, from its tokens' texts and probabilities.

    A phrase is doubtful if it has an unlikely content word, lettering, a name or a hedge. The first is always
    kept. A count of three or more becomes "several".
    """
    text = "".join(pieces).rstrip(".!?")
    starts = accumulate(map(len, pieces), initial=0)
    unlikely = [
        start
        for start, piece, probability in zip(starts, pieces, probabilities, strict=False)
        if probability < _LEAST_PROBABILITY and piece.strip() and is_content(piece.strip().lower())
    ]
    ends = list[int]()
    for mark in re.finditer(r",| (\w+)", text):
        words = text[max(ends, default=0) : mark.start()].strip(", ").split()
        can_end = len(words) > 1 and words[-1] not in _NEEDS_MORE  # "next to" is not split
        if can_end and (mark[0] == "," or mark[1] in _OPENS_A_PHRASE):
            ends.append(mark.start())
    for start, end in pairwise([*ends, len(text)]):
        if any(start <= at < end for at in unlikely) or _DOUBTFUL.search(text[start:end]):
            text = text[:start]
            break
    text = _COUNT.sub("several", one_line(text.replace("\ufffd", "")))
    return f"{text[:1].upper()}{text[1:]}."
