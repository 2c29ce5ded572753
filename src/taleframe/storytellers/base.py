"""The storyteller interface: all that the trainer and the decoders know about a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from taleframe.decoding.filters import Filter
from taleframe.decoding.stepping import Stepper, Tokens, Vocabulary
from taleframe.encoders.store import Encoder, FeatureStore
from taleframe.encoders.store import View as View
from taleframe.encoders.views import Encoded as Encoded
from taleframe.errors import TaleframeError
from taleframe.runtime.devices import Runtime
from taleframe.runtime.processes import SINGLE_PROCESS, Processes
from taleframe.settings import Settings
from taleframe.story import Story
from taleframe.storytellers.folder import require_shapes

Encode = Callable[[Sequence[Story]], Encoded]  # drops stories with a bad photo


@dataclass(frozen=True)
class Prompt:
    """What a storyteller is asked to tell."""

    views: tuple[View, ...]
    title: str = ""
    voice: str = ""
    title_given: bool = False  # the title is the user's, not a topic that the storyteller named


@dataclass(frozen=True)
class Example:
    prompt: Prompt
    passages: tuple[str, ...]
    context_only: frozenset[int] = frozenset()  # passages that are read but not learnt
    # The very tokens that the model drew, each passage with its end token unless the limit cut it off. They
    # hold over the text, which may split into others.
    drawn: tuple[Tokens, ...] = field(default=(), repr=False)


Loss = Callable[["Storyteller", Sequence[Example]], tuple[Tensor, int]]  # a sum, and what to divide it by


def learnt(storyteller: "Storyteller", examples: Sequence[Example]) -> list[Tensor]:
    """The tokens' log-probabilities, for each passage that is more than context."""
    scored = zip(examples, storyteller.log_probs(examples), strict=True)
    return [own for each, story in scored for at, own in enumerate(story) if at not in each.context_only]


def likelihood(storyteller: "Storyteller", examples: Sequence[Example]) -> tuple[Tensor, int]:
    """Cross-entropy for each token of the passages."""
    tokens = torch.cat(learnt(storyteller, examples))
    return -tokens.sum(), len(tokens)


def require_some(left: Sized) -> None:
    if not len(left):
        raise TaleframeError("No story is left to train on. See the lines above, and `taleframe check`.")


@dataclass(frozen=True)
class Stage:
    """One epoch's work."""

    name: str
    examples: Sequence[Example]
    validation: Sequence[Example]
    loss: Loss = likelihood  # for training; validation measures the likelihood


@dataclass(frozen=True)
class Epoch:
    stage: str
    validation_loss: float | None


@dataclass(frozen=True)
class Plan:
    """A storyteller's stages. `next` depends on the finished epochs alone, which lets a run resume."""

    next: Callable[[Sequence[Epoch]], Stage | None]
    stages: Sequence[Stage]  # all that `next` may draw on
    planned: Sequence[Stage] = ()  # the epochs that set the learning-rate schedule, if they are not `stages`
    stories: Stage | None = None  # what reinforcement carries on with, if it is not the last of `stages`

    @property
    def corpora(self) -> list[Sequence[Example]]:
        """The stages' examples for training and for validation. What several share comes once."""
        return list({id(own): own for s in self.stages for own in (s.examples, s.validation)}.values())


class Storyteller(nn.Module, ABC):
    ModelSettings: ClassVar[type[Settings]]  # a recipe's [model] table
    DataSettings: ClassVar[type[Settings]]  # and its [data] table
    voices: ClassVar[tuple[str, ...]] = ()  # the first is the default
    has_int8: ClassVar[bool] = False  # a back end for telling on a CPU
    joins_processes: ClassVar[bool] = False  # a loss of its own uses `processes`
    shared_with_start: ClassVar[tuple[str, ...]]  # the model settings in which a run must equal its start

    encoder: Encoder
    vocabulary: Vocabulary
    store: FeatureStore  # while `using` it
    processes: Processes = (
        SINGLE_PROCESS  # the processes that are working out the same loss, each on its own examples
    )
    reads_captions = True  # in place of photos

    @contextmanager
    def using(self, store: FeatureStore) -> Iterator[FeatureStore]:
        """Keep the vectors of texts in this store, which is closed afterwards."""
        with store, self.borrowing(store):
            yield store

    @contextmanager
    def borrowing(self, store: FeatureStore) -> Iterator[None]:
        self.store = store
        try:
            yield
        finally:
            del self.store

    def heading(self, story: Story) -> str:
        """What a prompt's title holds."""
        return story.title

    # Making, saving and loading

    @classmethod
    @abstractmethod
    def create(cls, settings: Any, runtime: Runtime) -> Self:
        """An untrained storyteller, in which only what is to be trained requires a gradient."""

    @classmethod
    @abstractmethod
    def restore(
        cls, config: dict[str, Any], weights: dict[str, Tensor], runtime: Runtime, base: Path | None
    ) -> Self:
        """A storyteller for telling, from what `config` and `weights` gave. `base` holds its frozen model."""

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """Its settings, frozen models and preprocessing."""

    @abstractmethod
    def require_compatible(self, config: dict[str, Any]) -> None:
        """Refuse, naming both, weights that were trained on other frozen models than this one's."""

    def inherit(self, config: dict[str, Any]) -> None:
        """Take over what another model fitted outside its weights, such as a vocabulary."""

    @abstractmethod
    def weights(self) -> dict[str, Tensor]:
        """The trained and fitted tensors themselves, under the names that they are stored by."""

    # Training

    @torch.no_grad()
    def adopt(self, weights: Mapping[str, Tensor]) -> None:
        """Carry on from another model's weights."""
        ours = self.weights()
        require_shapes(weights, {name: tuple(weight.shape) for name, weight in ours.items()})
        for name, weight in ours.items():
            weight.copy_(weights[name])

    @abstractmethod
    def plan(
        self,
        train: Sequence[Story],
        validation: Sequence[Story],
        encode: Encode,
        settings: Any,
        epochs: int,
        seed: int,
    ) -> Plan: ...

    def calibrate(self, plan: Plan, settings: Any, *, adopted: bool) -> None:
        """Before the first step, fit whatever is not learnt by gradient."""

    @abstractmethod
    def log_probs(self, examples: Sequence[Example]) -> list[list[Tensor]]:
        """For each passage of each example, its tokens' differentiable log-probabilities, end included.

        A passage that is context only may have none.
        """

    def parts(self, batch: Sequence[Example]) -> list[Sequence[Example]]:
        """The batch in parts that run one after another, to save memory or padding."""
        return [batch]

    @abstractmethod
    def recompute_activations(self) -> None:
        """From now on keep few of them, and work the rest out again in the backward pass."""

    # Decoding

    def topics(self, prompts: Sequence[Prompt]) -> list[str]:
        """What each album is about. It takes the place of a title that the user did not give."""
        return [""] * len(prompts)

    @abstractmethod
    def stepper(self, prompts: Sequence[Prompt]) -> Stepper: ...

    def filters(self, prompts: Sequence[Prompt]) -> list[Filter]:
        return []

    @abstractmethod
    def text(self, passage: Tokens) -> str:
        """The passage in the reading form."""

    @abstractmethod
    def tokens(self, passage: str) -> Tokens:
        """As much of a person's passage as it can read, with no end token."""
