"""What the storytelling API accepts, and its limits."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from taleframe.api.arguments import MAX_TITLE_CHARACTERS
from taleframe.settings import Settings
from taleframe.text import one_line
from taleframe.web.library import MAX_HELD

MAX_STORY_PHOTOS = 40
MAX_PASSAGE_CHARACTERS = 2000
MAX_AVOIDED = 50
MAX_PHOTO_BYTES = 100 * 2**20
MAX_UPLOADS_AT_ONCE = 16

Name = Annotated[str, Field(max_length=1000)]
Title = Annotated[str, Field(max_length=MAX_TITLE_CHARACTERS), AfterValidator(one_line)]
Passage = Annotated[str, Field(max_length=MAX_PASSAGE_CHARACTERS), AfterValidator(one_line)]


class Photos(Settings):
    photos: list[Name] = Field(max_length=MAX_HELD)


class Arrange(Photos):
    order: Literal["time", "name"] = "time"
    count: int | None = Field(default=None, ge=1, le=MAX_STORY_PHOTOS)


class Prepare(Settings):
    photos: list[Name] = Field(min_length=1, max_length=MAX_STORY_PHOTOS)
    model: Name = ""


class Tell(Prepare):
    title: Title = ""
    topic: Title = ""
    voice: Name = ""
    keep: list[Passage] = Field(default=[], max_length=MAX_STORY_PHOTOS)
    avoid: list[Passage] = Field(default=[], max_length=MAX_AVOIDED)
    decoder: Name = ""
    seed: int = 0


class Plate(Settings):
    id: Name
    name: Name
    passage: Passage


class Export(Settings):
    format: Literal["html", "md", "json", "text"]
    photos: list[Plate] = Field(min_length=1, max_length=MAX_STORY_PHOTOS)
    title: Title = ""
    topic: Title = ""
    voice: Name = ""
