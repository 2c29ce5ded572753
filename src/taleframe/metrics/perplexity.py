"""The mean of the stories' perplexities under a causal language model, each after a start token."""

import math
from collections.abc import Sequence

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM

from taleframe.errors import TaleframeError
from taleframe.metrics.base import Evaluation, Measured, Statistics
from taleframe.metrics.models import MetricModel
from taleframe.progress import progress
from taleframe.runtime.pretrained import batches, padded


@torch.inference_mode()
def measure(evaluation: Evaluation, names: Sequence[str]) -> Measured:
    choice = MetricModel.of("perplexity", evaluation.options)
    loaded = choice.load(AutoModelForCausalLM, head="a causal language model")
    start = loaded.tokenizer.bos_token_id
    if start is None and (start := loaded.tokenizer.eos_token_id) is None:
        raise TaleframeError(f"{choice.name} has no start token. {choice.remedy}")
    stories = [[item.story.reading for item in system.items] for system in evaluation.systems]
    texts = list(dict.fromkeys(text for own in stories for text in own))
    ids, cut = loaded.tokenise(texts, loaded.limit - 1, add_special_tokens=False)
    values = {}
    with progress("Perplexity", len(texts)) as advance:
        for batch in batches([len(row) + 1 for row in ids]):
            tokens, mask = padded([[start, *ids[at]] for at in batch], start, choice.runtime.device)
            logits = loaded.model(input_ids=tokens, attention_mask=mask, use_cache=False).logits
            for at, row, scores in zip(batch, tokens, logits, strict=True):
                size = len(ids[at])
                loss = cross_entropy(scores[:size].float(), row[1 : size + 1]) if size else math.nan
                values[texts[at]] = math.exp(loss)
            advance(len(batch))
    was_cut = dict(zip(texts, cut, strict=True))
    signature = choice.signature()
    return [
        {
            "perplexity": Statistics.mean(
                (values[text] for text in own),
                1,
                undefined_if="the story is empty",
                truncated=sum(was_cut[text] for text in own),
                signature=signature,
            )
        }
        for own in stories
    ]
