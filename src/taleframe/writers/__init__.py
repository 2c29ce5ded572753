"""Writers, which turn a request into a story: the interface, a chat server's client, and trained models."""
