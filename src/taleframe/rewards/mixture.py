"""The weighted sum of a recipe's rewards."""

from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

import numpy as np

from taleframe.metrics.base import Array
from taleframe.rewards.base import Reward, Sample, Setup
from taleframe.rewards.settings import RewardSettings
from taleframe.runtime.devices import Runtime
from taleframe.story import Story

TOTAL = "reward"


def check_rewards(settings: RewardSettings, train: Sequence[Story], runtime: Runtime) -> None:
    """Load every reward, so that a missing model or file is found before hours of the first stage."""
    with ExitStack() as opened:
        Mixture(Setup(settings, train, [], train[:1], runtime, opened))


class Mixture:
    def __init__(self, setup: Setup) -> None:
        self._weights = setup.settings.rewards
        self._rewards: dict[str, Reward] = {
            name: import_module(f"taleframe.rewards.{name}").prepare(setup) for name in self._weights
        }

    def __call__(self, samples: Sequence[Sample]) -> dict[str, list[Array]]:
        """Return the weighted sum under `TOTAL`, and each reward unweighted under its name.

        Each is a list with an array for each sample, which has a value for each passage.
        """
        found = {
            name: [np.array(own, float) for own in rate(samples)] for name, rate in self._rewards.items()
        }
        weights = np.array(list(self._weights.values()))
        return {TOTAL: [weights @ np.array(own) for own in zip(*found.values(), strict=True)], **found}
