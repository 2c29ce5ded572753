"""Grids of runs: train, generate and score each, and report them together."""
