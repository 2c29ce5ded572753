"""A person's photos: find, decode, order and choose. Nothing here imports torch."""

from typing import Literal

MAX_PHOTOS = 500  # in one story

Order = Literal["time", "name"]
