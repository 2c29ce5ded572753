"""A person's photos: find, decode, order and choose. Nothing here imports torch."""
