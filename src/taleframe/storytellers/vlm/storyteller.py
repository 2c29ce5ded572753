"""The `vlm` storyteller: one chat turn a photo, under a title or a topic that it settles first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from taleframe.decoding.causal import CausalStepper, Piece
from taleframe.decoding.filters import Banned, Filter
from taleframe.decoding.loop import decode
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import Stepper, Tokens
from taleframe.encoders.runtime import Runtime
from taleframe.errors import TaleframeError
from taleframe.story import Story
from taleframe.storytellers.base import Brief, Example, Look, Plan, Storyteller
from taleframe.storytellers.frozen import absolute
from taleframe.storytellers.style.bans import Bans
from taleframe.storytellers.style.voice import PRONOUNS
from taleframe.storytellers.vlm import adapter, examples, settings
from taleframe.storytellers.vlm.backbone import Backbone
from taleframe.storytellers.vlm.prompt import Prompter

_TOPIC_DECODING = Decoding(max_tokens=8, min_tokens=1, story_no_repeat=2)
_PART_POSITIONS = 1024  # about 4 GB of float32 activations in SmolVLM-500M
_MOST_PADDING = 1.3


class Vlm(Storyteller):
    ModelSettings = settings.ModelSettings
    DataSettings = settings.DataSettings
    voices = tuple(PRONOUNS)
    shared_with_start = ("base", "rank", "projections")

    def __init__(self, model: settings.ModelSettings, backbone: Backbone) -> None:
        super().__init__()
        self._settings, self._backbone = model, backbone
        self._adapter: dict[str, Tensor] = {}
        self.language, self.encoder = backbone.language, backbone.encoder
        self._prompter = Prompter(backbone.tokenizer, backbone.language.body.config.vocab_size)
        self.vocabulary = self._prompter.vocabulary
        self._bans = Bans(self.vocabulary)

    @classmethod
    def create(cls, settings: settings.ModelSettings, runtime: Runtime) -> Self:
        settings = settings.model_copy(update={"base": absolute(settings.base)})
        remedy = "Connect once, or give a local copy of a SmolVLM with --set model.base=FOLDER."
        vlm = cls(settings, Backbone.load(settings.base, runtime, remedy=remedy))
        vlm._adapter = adapter.attach(vlm.language.body, settings)
        if runtime.device.type == "cpu":  # where the fused kernel's backward pass is the slower one
            vlm.language.body.set_attn_implementation("eager")
        return vlm

    @classmethod
    def restore(
        cls, config: dict[str, Any], weights: dict[str, Tensor], runtime: Runtime, base: Path | None
    ) -> Self:
        stored = settings.Config.parse(config, "The model's config.json")
        backbone = Backbone.load(
            str(base or stored.model.base),
            runtime,
            remedy=f"Connect once, or give a local copy of {stored.model.base} with --base FOLDER.",
            megabytes=stored.base.megabytes,
            preprocessing=stored.preprocessing,
        )
        vlm = cls(stored.model.model_copy(update={"base": str(base or stored.model.base)}), backbone)
        vlm.require_compatible(config)
        adapter.merge(backbone.language.body, stored.model, weights)
        backbone.language.for_inference()
        return vlm

    def require_compatible(self, config: dict[str, Any]) -> None:
        stored, ours = settings.Config.parse(config, "The model's config.json"), self._backbone.identity
        if stored.base.fingerprint != ours.fingerprint:
            raise TaleframeError(
                f"The adapter was trained on {stored.model.base} [{stored.base.fingerprint}], but "
                f"{self._settings.base} [{ours.fingerprint}] has other weights. Use the first as its base."
            )

    def config(self) -> dict[str, Any]:
        base, preprocessing = self._backbone.identity, self._backbone.encoder.preprocessing
        return settings.Config(model=self._settings, base=base, preprocessing=preprocessing).model_dump(
            mode="json"
        )

    def weights(self) -> dict[str, Tensor]:
        return self._adapter

    def plan(
        self,
        train: Sequence[Story],
        validation: Sequence[Story],
        look: Look,
        settings: Any,
        epochs: int,
        seed: int,
    ) -> Plan:
        return examples.plan(train, validation, look, settings, self._backbone.tokenizer, epochs, seed)

    def log_probs(self, examples: Sequence[Example]) -> list[list[Tensor]]:
        sequences, spans = zip(*map(self._conversation, examples), strict=True)
        scored, _ = self.language.read(sequences, [[i for span in own for i in span] for own in spans])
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
        self.language.recompute_activations()

    def topics(self, briefs: Sequence[Brief]) -> list[str]:
        stepper = CausalStepper(
            self.language, lambda rows: [self._prompter.topic(briefs[row.album].views) for row in rows]
        )
        ones = [1] * len(briefs)
        answers = dict(decode(stepper, self.vocabulary, _TOPIC_DECODING, ones, ones, self.filters(briefs)))
        return [self.text(answers[album]).rstrip(".") for album in range(len(briefs))]

    def stepper(self, briefs: Sequence[Brief]) -> Stepper:
        return CausalStepper(
            self.language,
            lambda rows: [self._prompter.story(briefs[row.album], row.told, row.blind)[0] for row in rows],
        )

    def filters(self, briefs: Sequence[Brief]) -> list[Filter]:
        return [Banned([self._bans.tokens(brief) for brief in briefs]), self._bans.early_endings(briefs)]

    def text(self, passage: Tokens) -> str:
        text = self._prompter.text(passage)
        return text[:1].upper() + text[1:]

    def tokens(self, passage: str) -> Tokens:
        return self._prompter.passage(passage)

    def _conversation(self, example: Example) -> tuple[list[Piece], list[range]]:
        """The example's pieces, and where each passage lies in them with its end token."""
        end = self.vocabulary.end
        whole = example.drawn or [(*self._prompter.passage(text), end) for text in example.passages]
        passages = [tokens[:-1] if tokens[-1] == end else tokens for tokens in whole]
        if isinstance(example, examples.TopicExample):
            pieces, starts = self._prompter.topic(example.brief.views), list[int]()
        else:
            pieces, starts = self._prompter.story(example.brief, passages[:-1])
        spans = [range(at, at + len(p)) for at, p in zip([*starts, len(pieces)], whole, strict=True)]
        return [*pieces, *whole[-1]], spans
