"""What the model knows of the story so far."""

import re
from collections.abc import Sequence

from taleframe.story import Story
from taleframe.text import one_line

_LONG_DESCRIPTION = 128  # words


def album_text(story: Story) -> str:
    title = one_line(story.title)
    description = one_line(story.description)
    if len(description.split()) > _LONG_DESCRIPTION:
        description = re.split(r"(?<=[.!?]) ", description, maxsplit=1)[0]
    return f"{title}. {description}" if title and description else title or description


def context_of(album: str, earlier: Sequence[str], length: int) -> str:
    """The last `length` passages. While there are fewer, the album's text comes before them."""
    return " ".join(filter(None, [album, *earlier[-length:]][-length:]))
