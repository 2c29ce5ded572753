"""ReCo-RL's coherence: how likely BERT finds it that a passage follows the one before."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from transformers import AutoModelForNextSentencePrediction

from taleframe.rewards.base import Reward, Sample, Setup
from taleframe.runtime.pretrained import TextModel, batches, padded


def prepare(setup: Setup) -> Reward:
    name = setup.settings.coherence_model
    device = setup.runtime.device
    bert = TextModel.load(
        AutoModelForNextSentencePrediction, name, setup.runtime, setup.remedy("coherence_model")
    )

    @torch.inference_mode()
    def rate(samples: Sequence[Sample]) -> list[list[float]]:
        pairs = [list(pairwise(("", *sample.passages))) for sample in samples]
        distinct = list(dict.fromkeys(pair for own in pairs for pair in own))
        before = [first for first, _ in distinct]
        after = [second for _, second in distinct]
        encoded = bert.tokenizer(
            before, after, truncation=True, max_length=bert.limit, return_token_type_ids=True
        )
        probabilities: dict[tuple[str, str], float] = {}
        for batch in batches([len(row) for row in encoded["input_ids"]]):
            tokens, mask = padded([encoded["input_ids"][at] for at in batch], 0, device)
            token_types, _ = padded([encoded["token_type_ids"][at] for at in batch], 0, device)
            logits = bert.model(input_ids=tokens, attention_mask=mask, token_type_ids=token_types).logits
            is_next = logits.float().softmax(-1)[:, 0].tolist()
            probabilities |= {
                distinct[at]: probability for at, probability in zip(batch, is_next, strict=True)
            }
        return [[probabilities[pair] for pair in own] for own in pairs]

    return rate
