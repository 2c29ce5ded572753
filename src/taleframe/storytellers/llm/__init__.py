"""The `llm` storyteller: SmolVLM describes each photo, and a language model with an adapter writes."""
