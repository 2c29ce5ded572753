"""The `vlm` storyteller: one chat turn a photo, under a title or a topic that it settles first."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from torch import Tensor

from taleframe.decoding.filters import Banned, Filter
from taleframe.decoding.loop import decode
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import CausalStepper, LanguageModel, Piece, Stepper, Tokens
from taleframe.runtime.devices import Runtime
from taleframe.story import Story
from taleframe.storytellers.base import Encode, Example, Plan, Prompt, Storyteller
from taleframe.storytellers.folder import absolute, base_remedy, setting_remedy
from taleframe.storytellers.style.bans import Bans
from taleframe.storytellers.style.words import PRONOUNS
from taleframe.storytellers.vlm import adapter, examples, settings
from taleframe.storytellers.vlm.backbone import Backbone, locate
from taleframe.storytellers.vlm.prompt import ChatTemplate

if TYPE_CHECKING:
    from taleframe.decoding.transformer import Transformer

_TOPIC_DECODING = Decoding(max_tokens=8, min_tokens=1, story_no_repeat=2)
_PART_POSITIONS = 1024  # about 4 GB of float32 activations in SmolVLM-500M
_MOST_PADDING = 1.3


class Vlm(Storyteller):
    ModelSettings = settings.ModelSettings
    DataSettings = settings.DataSettings
    voices = tuple(PRONOUNS)
    has_int8 = True
    shared_with_start = ("base", "rank", "projections")

    def __init__(self, model: settings.ModelSettings, backbone: Backbone[LanguageModel]) -> None:
        super().__init__()
        self._settings = model
        self._backbone = backbone
        self._adapter: dict[str, Tensor] = {}
        self.language = backbone.language
        self.encoder = backbone.encoder
        self._template = ChatTemplate(backbone.tokenizer, backbone.language.size)
        self.vocabulary = self._template.vocabulary
        self._bans = Bans(self.vocabulary)

    @classmethod
    def create(cls, settings: settings.ModelSettings, runtime: Runtime) -> Self:
        from taleframe.storytellers.vlm import reference

        name = absolute(settings.base)
        folder = locate(name, setting_remedy("model.base"))
        backbone = reference.load(name, folder, runtime)
        vlm = cls(settings.model_copy(update={"base": name}), backbone)
        vlm._adapter = adapter.attach(backbone.language.body, settings)
        if runtime.device.type == "cpu":  # where the fused kernel's backward pass is the slower one
            backbone.language.body.set_attn_implementation("eager")
        return vlm

    @classmethod
    def restore(
        cls, config: dict[str, Any], weights: dict[str, Tensor], runtime: Runtime, base: Path | None
    ) -> Self:
        """Each back end is slow to import, so only the one in use is."""
        stored = settings.Config.read(config)
        name = str(base or stored.model.base)
        folder = locate(name, base_remedy(stored.model.base), stored.base.megabytes)
        model = stored.model.model_copy(update={"base": name})
        if runtime.precision == "int8":
            from taleframe.storytellers.vlm import int8

            return cls(model, int8.load(name, folder, stored, weights, runtime))
        from taleframe.storytellers.vlm import reference

        backbone = reference.load(name, folder, runtime, stored.preprocessing)
        stored.base.require(stored.model.base, name, backbone.identity.fingerprint)
        adapter.merge(backbone.language.body, stored.model, weights)
        return cls(model, backbone)

    def require_compatible(self, config: dict[str, Any]) -> None:
        stored = settings.Config.read(config)
        stored.base.require(stored.model.base, self._settings.base, self._backbone.identity.fingerprint)

    def config(self) -> dict[str, Any]:
        base = self._backbone.identity
        preprocessing = self._backbone.encoder.preprocessing
        return settings.Config(model=self._settings, base=base, preprocessing=preprocessing).model_dump(
            mode="json"
        )

    def weights(self) -> dict[str, Tensor]:
        return self._adapter

    def plan(
        self,
        train: Sequence[Story],
        validation: Sequence[Story],
        encode: Encode,
        settings: Any,
        epochs: int,
        seed: int,
    ) -> Plan:
        return examples.plan(train, validation, encode, settings, self._backbone.tokenizer, epochs, seed)

    def log_probs(self, examples: Sequence[Example]) -> list[list[Tensor]]:
        sequences, spans = zip(*map(self._conversation, examples), strict=True)
        scored, _ = self._trainable.read(sequences, [[i for span in own for i in span] for own in spans])
        return [
            list(tokens.split([len(span) for span in own])) for tokens, own in zip(scored, spans, strict=True)
        ]

    def parts(self, batch: Sequence[Example]) -> list[Sequence[Example]]:
        """Examples of like length together: a story of photos is three times as long as one of captions."""
        sized = [(sum(map(len, self.language.embed(self._conversation(each)[0]))), each) for each in batch]
        parts: list[list[Example]] = []
        longest = 0
        for size, example in sorted(sized, key=lambda pair: -pair[0]):
            if (
                not parts
                or longest > _MOST_PADDING * size
                or (len(parts[-1]) + 1) * longest > _PART_POSITIONS
            ):
                parts.append([])
                longest = size
            parts[-1].append(example)
        return list(parts)

    def recompute_activations(self) -> None:
        self._trainable.recompute_activations()

    def topics(self, prompts: Sequence[Prompt]) -> list[str]:
        stepper = CausalStepper(
            self.language, lambda rows: [self._template.topic(prompts[row.album].views) for row in rows]
        )
        ones = [1] * len(prompts)
        answers = dict(decode(stepper, self.vocabulary, _TOPIC_DECODING, ones, ones, self.filters(prompts)))
        return [self.text(answers[album]).rstrip(".") for album in range(len(prompts))]

    def stepper(self, prompts: Sequence[Prompt]) -> Stepper:
        return CausalStepper(
            self.language,
            lambda rows: [self._template.story(prompts[row.album], row.told, row.blind)[0] for row in rows],
        )

    def filters(self, prompts: Sequence[Prompt]) -> list[Filter]:
        return [Banned([self._bans.tokens(prompt) for prompt in prompts]), self._bans.early_endings(prompts)]

    def text(self, passage: Tokens) -> str:
        text = self._template.text(passage)
        return text[:1].upper() + text[1:]

    def tokens(self, passage: str) -> Tokens:
        return self._template.passage(passage)

    @property
    def _trainable(self) -> "Transformer":
        """Nothing trains in int8."""
        return cast("Transformer", self.language)

    def _conversation(self, example: Example) -> tuple[list[Piece], list[range]]:
        """The example's pieces, and where each passage lies in them with its end token."""
        end = self.vocabulary.end
        whole = example.drawn or [(*self._template.passage(text), end) for text in example.passages]
        passages = [tokens[:-1] if tokens[-1] == end else tokens for tokens in whole]
        if isinstance(example, examples.TopicExample):
            pieces = self._template.topic(example.prompt.views)
            starts = list[int]()
        else:
            pieces, starts = self._template.story(example.prompt, passages[:-1])
        spans = [range(at, at + len(p)) for at, p in zip([*starts, len(pieces)], whole, strict=True)]
        return [*pieces, *whole[-1]], spans
