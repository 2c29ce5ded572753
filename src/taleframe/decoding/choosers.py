"""Token choosers. A new decoder is one class and one line in `CHOOSERS`."""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import Hypothesis, Step, Stepper


class Chooser(ABC):
    def __init__(self, settings: Decoding, end: int, seeds: Sequence[int]) -> None:
        self.settings = settings
        self.end = end
        # A generator for each album, so that its story does not depend on its batch.
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    @abstractmethod
    def choose(self, hypotheses: Sequence[Hypothesis], log_probs: Tensor) -> list[Hypothesis]:
        """Extend the hypotheses by a token, given the filtered (hypotheses, vocabulary) log-probabilities."""

    def advance(self, chosen: list[Hypothesis], stepper: Stepper) -> tuple[list[Hypothesis], Step | None]:
        """Feed the choices. Returns the surviving hypotheses, and a step for the unended ones."""
        live = [hypothesis for hypothesis in chosen if not hypothesis.ended]
        return chosen, _feed(live, stepper) if live else None

    def extend(self, hypotheses: Sequence[Hypothesis], log_probs: Tensor, row: int, token: int) -> Hypothesis:
        tokens = (*hypotheses[row].tokens, token)
        ended = token == self.end or len(tokens) >= self.settings.max_tokens
        return Hypothesis(
            hypotheses[row].row, tokens, hypotheses[row].log_prob + float(log_probs[row, token]), ended, row
        )


class Greedy(Chooser):
    def choose(self, hypotheses: Sequence[Hypothesis], log_probs: Tensor) -> list[Hypothesis]:
        return [
            self.extend(hypotheses, log_probs, *choice) for choice in enumerate(log_probs.argmax(-1).tolist())
        ]


class Sampler(Chooser):
    @abstractmethod
    def truncate(self, probabilities: Tensor) -> Tensor:
        """Zero the (hypotheses, vocabulary) probabilities of the tokens that may not be drawn."""

    def choose(self, hypotheses: Sequence[Hypothesis], log_probs: Tensor) -> list[Hypothesis]:
        # In the vocabulary's order: rounding, which differs with the batch, can swap near ties.
        mass = self.truncate(log_probs.softmax(-1)).cumsum(-1, dtype=torch.double)
        draws = [
            torch.rand(1, generator=self.generators[d.row.album], dtype=torch.double) for d in hypotheses
        ]
        tokens = torch.searchsorted(mass, torch.stack(draws) * mass[:, -1:], right=True)
        return [
            self.extend(hypotheses, log_probs, *choice) for choice in enumerate(tokens.flatten().tolist())
        ]


class TopK(Sampler):
    def truncate(self, probabilities: Tensor) -> Tensor:
        top = probabilities.topk(min(self.settings.top_k, probabilities.shape[1]))
        return torch.zeros_like(probabilities).scatter(1, top.indices, top.values)


class Nucleus(Sampler):
    def truncate(self, probabilities: Tensor) -> Tensor:
        if self.settings.top_p == 1:
            return probabilities
        ranked, tokens = probabilities.sort(descending=True, stable=True)
        ranked[:, 1:] *= ranked.cumsum(-1)[:, :-1] < self.settings.top_p
        return probabilities.scatter(1, tokens, ranked)


class Beam(Chooser):
    """Beam search by summed log-probability, until as many hypotheses have ended as there are beams."""

    def __init__(self, settings: Decoding, end: int, seeds: Sequence[int]) -> None:
        super().__init__(settings, end, seeds)
        self._ended = Counter[tuple[int, int]]()  # by album and passage

    def choose(self, hypotheses: Sequence[Hypothesis], log_probs: Tensor) -> list[Hypothesis]:
        rows_of = defaultdict(list)
        for row, hypothesis in enumerate(hypotheses):
            rows_of[hypothesis.row.album].append(row)
        chosen = []
        width = self.settings.beams
        # Twice the width leaves a full beam even if every hypothesis ends here.
        top = log_probs.topk(min(2 * width, log_probs.shape[1]))
        totals = top.values + torch.tensor([[hypothesis.log_prob] for hypothesis in hypotheses])
        tokens = top.indices.tolist()
        for rows in rows_of.values():
            flat = totals[rows].flatten()
            best = flat.topk(min(2 * width, int(flat.isfinite().sum()))).indices.tolist()
            pairs = (divmod(index, totals.shape[1]) for index in best)
            ranked = [
                self.extend(hypotheses, log_probs, rows[at], tokens[rows[at]][rank]) for at, rank in pairs
            ]
            ended = [hypothesis for hypothesis in ranked[:width] if hypothesis.ended]
            chosen += ended
            passage = hypotheses[rows[0]].row.album, len(hypotheses[rows[0]].row.told)
            self._ended[passage] += len(ended)
            if self._ended[passage] < width:
                chosen += [hypothesis for hypothesis in ranked if not hypothesis.ended][:width]
        return chosen


class Contrastive(Chooser):
    """Contrastive search (Su et al., 2022): a likely token whose state resembles no earlier one."""

    def choose(self, hypotheses: Sequence[Hypothesis], log_probs: Tensor) -> list[Hypothesis]:
        top = log_probs.topk(min(self.settings.candidates, log_probs.shape[1]))
        pairs = [(row, int(top.indices[row, rank])) for row, rank in top.values.isfinite().nonzero().tolist()]
        self._probabilities = [math.exp(log_probs[pair]) for pair in pairs]
        return [self.extend(hypotheses, log_probs, *pair) for pair in pairs]

    def advance(self, chosen: list[Hypothesis], stepper: Stepper) -> tuple[list[Hypothesis], Step | None]:
        step = _feed(chosen, stepper)
        states = torch.nn.functional.normalize(step.hidden.float(), dim=-1)
        cosines = (states[:, :-1] @ states[:, -1, :, None]).squeeze(-1)  # (candidates, earlier positions)
        penalties = cosines.masked_fill(~step.mask[:, :-1], -1).amax(-1).tolist()
        alpha = self.settings.alpha
        scores = [
            (1 - alpha) * p - alpha * cos for p, cos in zip(self._probabilities, penalties, strict=True)
        ]
        best: dict[int, int] = {}
        for index, hypothesis in enumerate(chosen):
            if scores[index] > scores[best.setdefault(hypothesis.parent, index)]:
                best[hypothesis.parent] = index
        winners = [chosen[index] for index in best.values()]
        if not (live := [index for index in best.values() if not chosen[index].ended]):
            return winners, None
        stepper.reorder(live)
        return winners, step.select(live)


def _feed(hypotheses: Sequence[Hypothesis], stepper: Stepper) -> Step:
    stepper.reorder([hypothesis.parent for hypothesis in hypotheses])
    return stepper.feed([hypothesis.tokens[-1] for hypothesis in hypotheses])


CHOOSERS: dict[str, type[Chooser]] = {
    "greedy": Greedy,
    "beam": Beam,
    "top-k": TopK,
    "nucleus": Nucleus,
    "contrastive": Contrastive,
}
