"""ReCo-RL's expressiveness: how little a passage repeats the story's earlier ones."""

from taleframe.rewards.base import Attempt, Reward, Setup
from taleframe.rewards.bleu import smoothed_bleu


def prepare(setup: Setup) -> Reward:
    def rate(attempt: Attempt) -> list[float]:
        told = attempt.passages
        return [1 - smoothed_bleu(passage, told[:at]) for at, passage in enumerate(told)]

    return lambda attempts: list(map(rate, attempts))
