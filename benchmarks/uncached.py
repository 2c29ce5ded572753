"""The `taleframe` command, with a stepper that reads each row from its beginning at every token."""

import sys
from unittest.mock import patch

import torch
from torch.nn.utils.rnn import pad_sequence

from taleframe.cli import main
from taleframe.decoding.stepping import Step


class Uncached:
    def __init__(self, model, prompts):
        self.model = model
        self.prompts = prompts

    def start(self, rows):
        self.rows = list(self.prompts(rows))
        return self.run()

    def feed(self, tokens):
        self.rows = [[*row, token] for row, token in zip(self.rows, tokens, strict=True)]
        return self.run()

    def reorder(self, rows):
        self.rows = [self.rows[row] for row in rows]

    def run(self):
        """The rows of one story are equally long. Only the last position gets logits."""
        inputs = pad_sequence([torch.cat(self.model.embed(row)) for row in self.rows], batch_first=True)
        hidden = self.model.body(inputs_embeds=inputs, use_cache=False).last_hidden_state
        return Step(self.model.head(hidden[:, -1]), hidden, torch.ones(hidden.shape[:2], dtype=torch.bool))


if __name__ == "__main__":
    with patch("taleframe.storytellers.prefix.storyteller.CausalStepper", Uncached):
        sys.exit(main())
