"""Frozen models: fetching them, where they run, and the store of the vectors they give."""
