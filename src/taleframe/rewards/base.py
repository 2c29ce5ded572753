"""What a reward is given, and what it gives back."""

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
    """What a reward's `prepare` may draw on."""

    settings: RewardSettings
    train: Sequence[Story]
    validation: Sequence[Story]
    albums: Sequence[Story]  # all that samples will be about
    runtime: Runtime
    open: ExitStack  # closed when the rewards are no longer needed
    store: FeatureStore | None = None  # the storyteller's, which may hold the vectors that a reward needs

    @staticmethod
    def remedy(setting: str) -> str:
        return f"Connect once, or name a local copy or another model with --set reinforce.{setting}=NAME."

    @cached_property
    def phrases(self) -> FeatureStore:
        """The vectors of topics. They are cached on disk, so a phrase is encoded once for all runs."""
        encoder = load_text(self.settings.phrase_encoder, self.runtime, self.remedy("phrase_encoder"))
        return self.open.enter_context(FeatureStore(encoder))
