"""One decoding loop for every storyteller: a stepper gives logits, filters forbid, a chooser picks."""
