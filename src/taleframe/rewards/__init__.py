"""Rewards for reinforcement. A new one is a file with a `prepare` function, and one name in `REWARDS`."""

REWARDS = ("bleu", "visual_topic", "language_topic", "relevance", "coherence", "expressiveness")
