"""The `facts` of a story's row: all that it was told from, for a user to correct and tell again."""

from datetime import date, datetime, timedelta

from taleframe.errors import TaleframeError
from taleframe.settings import Settings
from taleframe.story import Length, Photo, Story, Tone

_DAY_BEGINS = timedelta(hours=4)  # a party's last photos belong to its evening


class PhotoFacts(Settings):
    taken: datetime | None = None
    place: str = ""
    note: str = ""
    description: str = ""


class Facts(Settings):
    notes: str = ""
    tone: Tone | None = None
    length: Length | None = None
    language: str = ""
    photos: list[PhotoFacts]


def facts_of(story: Story) -> Facts | None:
    """Return the story's facts, if it has any."""
    if not isinstance(stored := story.extra.get("facts"), dict):
        return None
    facts = Facts.parse(stored, f"The facts of the story {story.id}")
    if len(facts.photos) != len(story.photos):
        raise TaleframeError(
            f"The story {story.id} has {len(story.photos)} photos, but facts for {len(facts.photos)}. "
            "Mend them."
        )
    return facts


def day_of(photo: Photo | PhotoFacts) -> date | None:
    """Return the day that a photo belongs to. The small hours belong to the day before."""
    return (photo.taken - _DAY_BEGINS).date() if photo.taken and photo.taken.year > 1 else None
