"""One training loop for every storyteller, with its recipes and checkpoints."""
