"""Frozen image and text encoders, and the features that they give."""
