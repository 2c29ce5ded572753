"""How far each precision moves vlm: python benchmarks/precision.py VIST [PRECISION...]

One changed word changes the rest of a story, so scores of a few stories are mostly chance. Here every
precision reads the same words: a human story for each test sequence that has photos.
"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from rewards import paired

from taleframe.corpus import stories_to_tell
from taleframe.decoding.stepping import Row
from taleframe.encoders.store import from_photos
from taleframe.storytellers.base import Prompt
from taleframe.storytellers.folder import ModelFolder
from taleframe.text import reading_form
from taleframe.writers.trained import TrainedWriter


@torch.inference_mode()
def read(storyteller, story, views):
    """For each token of the story, its loss and the token that the model would have chosen."""
    stepper = storyteller.stepper([Prompt(views, voice="we")])
    told = ()
    for sentence in story.sentences:
        step = stepper.start([Row(0, told)])
        tokens = storyteller.tokens(reading_form(sentence))
        for token in tokens:
            yield -step.logits[0].log_softmax(0)[token].item(), step.logits[0].argmax().item()
            step = stepper.feed([token])
        told += (tokens,)


def read_all(stories, precision):
    def read_each(storyteller):
        return [
            np.array(list(read(storyteller, *seen))).T for seen in from_photos(stories, storyteller.store)
        ]

    with closing(TrainedWriter(ModelFolder.find("vlm"), "cpu", precision, for_data_set=True)) as writer:
        return writer.run(read_each)


if __name__ == "__main__":
    stories = stories_to_tell(Path(sys.argv[1]), "test", False, None)
    reference = read_all(stories, "float32")
    losses, choices = np.hstack(reference)
    print(f"float32: a loss of {losses.mean():.3f} on {len(losses)} tokens of {len(stories)} stories")
    for precision in sys.argv[2:] or ["int8"]:
        own = read_all(stories, precision)
        rises = [(ours[0] - theirs[0]).mean() for ours, theirs in zip(own, reference, strict=True)]
        same = (np.hstack(own)[1] == choices).mean()
        print(f"{precision}: {paired(np.array(rises))}, the same choice in {same:.1%}")
