"""How close a story's topic is to that of the human story."""

from taleframe.rewards.base import Reward, Setup
from taleframe.rewards.consistency import consistency
from taleframe.topics.rake import language_topic


def prepare(setup: Setup) -> Reward:
    return consistency(setup.phrases, lambda sample: language_topic(sample.human))
