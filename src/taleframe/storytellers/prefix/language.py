"""Frozen GPT-2 of any size, and its tokens."""

from collections.abc import Sequence

import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import AutoModelForCausalLM
from transformers.activations import NewGELUActivation

from taleframe.decoding.stepping import Tokens, Vocabulary
from taleframe.decoding.transformer import Transformer
from taleframe.errors import TaleframeError
from taleframe.runtime.devices import Runtime
from taleframe.runtime.hub import fingerprint, megabytes_of
from taleframe.runtime.onednn import use_onednn
from taleframe.runtime.pretrained import TextModel
from taleframe.storytellers.folder import Identity
from taleframe.text import one_line

_ROUND_SIZE = 64


class Language:
    """A frozen GPT-2 with its tokenizer."""

    def __init__(self, name: str, runtime: Runtime, remedy: str, megabytes: int | None = None) -> None:
        loaded = TextModel.load(AutoModelForCausalLM, name, runtime, remedy, megabytes)
        if (kind := loaded.model.config.model_type) != "gpt2":
            raise TaleframeError(f"{name} is a {kind} model, not a GPT-2. {remedy}")
        body = loaded.model.transformer
        for block in body.h:
            if isinstance(block.mlp.act, NewGELUActivation):  # the same function, in one kernel
                block.mlp.act = nn.GELU(approximate="tanh")
        use_onednn(head := _head(loaded.model.lm_head))
        self.model = Transformer(body, head)
        self.width = int(body.config.n_embd)
        self.positions = int(body.config.n_positions)
        self.identity = Identity(fingerprint=fingerprint(body), megabytes=megabytes_of(loaded.folder))
        self.tokenizer: Tokenizer = loaded.tokenizer.backend_tokenizer
        self.tokenizer.encode_special_tokens = True  # so "<|endoftext|>" in a title stays text
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        pieces = self.tokenizer.decode_batch([[token] for token in range(head.out_features)])
        self.vocabulary = Vocabulary(pieces, int(loaded.tokenizer.eos_token_id))

    def encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(one_line(text), add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return one_line(self.tokenizer.decode(list(tokens)).replace("\ufffd", ""))


@torch.no_grad()
def _head(original: nn.Linear) -> nn.Linear:
    """Return an output layer with the same probabilities that also suits bfloat16.

    GPT-2's logits lie near -100, where bfloat16 has steps of 0.5; without their common part they lie near 0.
    Rows that can never win round the size up, which doubles the speed of the matrix product.
    """
    size, width = original.weight.shape
    weight = original.weight.float()
    head = nn.Linear(width, size + -size % _ROUND_SIZE, device="meta").to_empty(device=weight.device)
    head.weight.zero_()[:size] = weight - weight.mean(0)
    head.bias.zero_()[size:] = -1e4
    return head.to(original.weight.dtype).requires_grad_(False)
