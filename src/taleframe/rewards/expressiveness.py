"""ReCo-RL's expressiveness: how little a passage repeats the story's earlier ones."""

from taleframe.rewards.base import Reward, Sample, Setup
from taleframe.rewards.bleu import smoothed_bleu


def prepare(setup: Setup) -> Reward:
    def rate(sample: Sample) -> list[float]:
        told = sample.passages
        return [1 - smoothed_bleu(passage, told[:at]) for at, passage in enumerate(told)]

    return lambda samples: list(map(rate, samples))
