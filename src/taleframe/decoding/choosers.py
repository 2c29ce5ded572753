"""Token choosers. A new decoder is one class and one line in `CHOOSERS`."""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import Draft, Step, Stepper


class Chooser(ABC):
    def __init__(self, settings: Decoding, end: int, seeds: Sequence[int]) -> None:
        self.settings = settings
        self.end = end
        # A generator for each album, so that its story does not depend on its batch.
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    @abstractmethod
    def choose(self, drafts: Sequence[Draft], log_probs: Tensor) -> list[Draft]:
        """Extend the drafts by a token, given the filtered (drafts, vocabulary) log-probabilities."""

    def advance(self, chosen: list[Draft], stepper: Stepper) -> tuple[list[Draft], Step | None]:
        """Feed the choices. Returns the drafts that survive, and a step with a row for each unended one."""
        live = [draft for draft in chosen if not draft.ended]
        return chosen, _feed(live, stepper) if live else None

    def extend(self, drafts: Sequence[Draft], log_probs: Tensor, row: int, token: int) -> Draft:
        tokens = (*drafts[row].tokens, token)
        ended = token == self.end or len(tokens) >= self.settings.max_tokens
        return Draft(drafts[row].row, tokens, drafts[row].log_prob + float(log_probs[row, token]), ended, row)


class Greedy(Chooser):
    def choose(self, drafts: Sequence[Draft], log_probs: Tensor) -> list[Draft]:
        return [
            self.extend(drafts, log_probs, *choice) for choice in enumerate(log_probs.argmax(-1).tolist())
        ]


class Sampler(Chooser):
    @abstractmethod
    def truncate(self, probabilities: Tensor) -> Tensor:
        """These (drafts, vocabulary) probabilities, with 0 for the tokens that are left out of the draw."""

    def choose(self, drafts: Sequence[Draft], log_probs: Tensor) -> list[Draft]:
        # In the vocabulary's order: rounding, which differs with the batch, can swap near ties.
        mass = self.truncate(log_probs.softmax(-1)).cumsum(-1, dtype=torch.double)
        draws = [torch.rand(1, generator=self.generators[d.row.album], dtype=torch.double) for d in drafts]
        tokens = torch.searchsorted(mass, torch.stack(draws) * mass[:, -1:], right=True)
        return [self.extend(drafts, log_probs, *choice) for choice in enumerate(tokens.flatten().tolist())]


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
    """Expands by summed log-probability, until as many drafts of a passage have ended as there are beams."""

    def __init__(self, settings: Decoding, end: int, seeds: Sequence[int]) -> None:
        super().__init__(settings, end, seeds)
        self._ended = Counter[tuple[int, int]]()  # by album and passage

    def choose(self, drafts: Sequence[Draft], log_probs: Tensor) -> list[Draft]:
        rows_of = defaultdict(list)
        for row, draft in enumerate(drafts):
            rows_of[draft.row.album].append(row)
        chosen = []
        width = self.settings.beams
        # Twice the width leaves a full beam even if every draft ends here.
        top = log_probs.topk(min(2 * width, log_probs.shape[1]))
        totals = top.values + torch.tensor([[draft.log_prob] for draft in drafts])
        tokens = top.indices.tolist()
        for rows in rows_of.values():
            flat = totals[rows].flatten()
            best = flat.topk(min(2 * width, int(flat.isfinite().sum()))).indices.tolist()
            pairs = (divmod(index, totals.shape[1]) for index in best)
            ranked = [self.extend(drafts, log_probs, rows[at], tokens[rows[at]][rank]) for at, rank in pairs]
            ended = [draft for draft in ranked[:width] if draft.ended]
            chosen += ended
            passage = drafts[rows[0]].row.album, len(drafts[rows[0]].row.told)
            self._ended[passage] += len(ended)
            if self._ended[passage] < width:
                chosen += [draft for draft in ranked if not draft.ended][:width]
        return chosen


class Contrastive(Chooser):
    """Contrastive search (Su et al., 2022): a likely token whose state resembles no earlier one."""

    def choose(self, drafts: Sequence[Draft], log_probs: Tensor) -> list[Draft]:
        top = log_probs.topk(min(self.settings.candidates, log_probs.shape[1]))
        pairs = [(row, int(top.indices[row, rank])) for row, rank in top.values.isfinite().nonzero().tolist()]
        self._probabilities = [math.exp(log_probs[pair]) for pair in pairs]
        return [self.extend(drafts, log_probs, *pair) for pair in pairs]

    def advance(self, chosen: list[Draft], stepper: Stepper) -> tuple[list[Draft], Step | None]:
        step = _feed(chosen, stepper)
        states = torch.nn.functional.normalize(step.hidden.float(), dim=-1)
        cosines = (states[:, :-1] @ states[:, -1, :, None]).squeeze(-1)  # (candidates, earlier positions)
        penalties = cosines.masked_fill(~step.real[:, :-1], -1).amax(-1).tolist()
        alpha = self.settings.alpha
        scores = [
            (1 - alpha) * p - alpha * cos for p, cos in zip(self._probabilities, penalties, strict=True)
        ]
        best: dict[int, int] = {}
        for index, draft in enumerate(chosen):
            if scores[index] > scores[best.setdefault(draft.parent, index)]:
                best[draft.parent] = index
        winners = [chosen[index] for index in best.values()]
        if not (live := [index for index in best.values() if not chosen[index].ended]):
            return winners, None
        stepper.reorder(live)
        return winners, step.select(live)


def _feed(drafts: Sequence[Draft], stepper: Stepper) -> Step:
    stepper.reorder([draft.parent for draft in drafts])
    return stepper.feed([draft.tokens[-1] for draft in drafts])


CHOOSERS: dict[str, type[Chooser]] = {
    "greedy": Greedy,
    "beam": Beam,
    "top-k": TopK,
    "nucleus": Nucleus,
    "contrastive": Contrastive,
}
