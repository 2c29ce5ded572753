"""The types that a reward takes and returns."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from taleframe.encoders.choice import load_text
from taleframe.encoders.store import FeatureStore
from taleframe.rewards.settings import RewardSettings
from taleframe.runtime.devices import Runtime
from taleframe.story import Story


@dataclass(frozen=True)
class Sample:
    """A story that the model told, beside a person's. Both are in the scoring form."""

    album: Story  # with its photos, or with the captions that stood in for them
    passages: tuple[str, ...]
    human: tuple[str, ...]


# For each sample, a value for each passage. It depends on no other sample.
Reward = Callable[[Sequence[Sample]], list[list[float]]]


@dataclass(frozen=True)
class Setup:
    """The settings, stories and stores that a reward's `prepare` may use."""

    settings: RewardSettings
    train: Sequence[Story]
    validation: Sequence[Story]
    albums: Sequence[Story]  # all that samples will be about
    runtime: Runtime
    resources: ExitStack  # closed when the rewards are no longer needed
    store: FeatureStore | None = None  # the storyteller's, which may hold the vectors that a reward needs

    @staticmethod
    def remedy(setting: str) -> str:
        """Return the advice for when the model that a setting names cannot be loaded."""
        return (
            f"Connect once, or use `overrides` to set reinforce.{setting} to a local copy or another model."
        )

    @cached_property
    def phrases(self) -> FeatureStore:
        """Return the store of topics' vectors. It is on disk, so a phrase is encoded once for all runs."""
        encoder = load_text(self.settings.phrase_encoder, self.runtime, self.remedy("phrase_encoder"))
        return self.resources.enter_context(FeatureStore(encoder))
