"""The default storyteller: frozen SmolVLM with a low-rank adapter."""
