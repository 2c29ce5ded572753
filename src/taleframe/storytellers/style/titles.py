"""Titles for training stories that have none, in the forms that people type.

VIST hides names behind placeholders. Where a story has one, a made-up name goes into both the story and
its title. The adapter so learns to use the names that a title gives, and to invent none.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from taleframe.story import Story, album_of, scored_passages
from taleframe.topics.words import stems

_NAMES = {
    "[female]": """Anna Maria Emma Sofia Priya Mei Aisha Chloe Hannah Yuki Olivia Fatima Ingrid Lucia Nora
        Zoe Amara Leila Grace Katie Marta Ruth Tess Imani""".split(),
    "[male]": """Tom Luis Omar Jack Ravi Kenji Noah Leo Sam Ivan Mateo Daniel Kofi Henry Ali Pablo Ben
        Oscar Wei Finn Marco David Theo Jonas""".split(),
    "location": """Lisbon Paris Rome Tokyo Chicago Mexico Iceland Scotland Kyoto Vienna Boston Oregon
        Italy Spain Japan Canada Prague Sydney Nairobi Peru Dublin Seattle Norway Greece Vietnam Berlin
        Cornwall Maine Hanoi Oaxaca Morocco Brittany Tuscany Colorado Mumbai Krakow Istanbul Wales Porto
        Ghana""".split(),
}
_PLACEHOLDER = re.compile(r"\[\w+\]|\b(?:location|organization)\b(?: (?:location|organization)\b)*")
_OUTING = r"\b(?:day|night|evening|afternoon|morning|weekend|trip|visit|walk|hike|tour|vacation|party|dinner)"
_OWNER = r"\b(?:grandma|grandpa|mom|dad|mother|father|brother|sister|son|daughter|cousin|friend) 's"
_FORMS = ("{}",) * 12 + ("the {}", "the {}", "our {}", "{} day", "{} {year}", "{}, {month} {year}")
_MONTHS = "January February March April May June July August September October November December".split()


def mentions(stories: Sequence[Story]) -> dict[str, Counter[str]]:
    """Count for each album the stories that use each stem. Its topic is what several speak of."""
    found = defaultdict[str, Counter[str]](Counter)
    for story in stories:
        found[album_of(story)].update(stems(" ".join(scored_passages(story))))
    return found


def with_name(passages: Sequence[str], rng: random.Random) -> tuple[list[str], str] | None:
    """Put a name in place of the story's placeholder, and return both. None if no one name can serve."""
    found = [match for passage in passages for match in _PLACEHOLDER.findall(passage)]
    kinds = {match.split()[0] for match in found}
    if not kinds:
        return list(passages), ""
    kind = kinds.pop()
    if kinds or kind not in _NAMES or any(len(_PLACEHOLDER.findall(passage)) > 1 for passage in passages):
        return None
    # Later mentions are likelier to be of the same person if the story opens with them.
    if kind == "location":
        if len(found) > 1 or not re.search(r"\b(in|to|visited|through|around) location\b", passages[0]):
            return None
    elif kind not in passages[0] or len(found) > 3:
        return None
    name = rng.choice(_NAMES[kind])
    return [_PLACEHOLDER.sub(name, passage) for passage in passages], name


def title_for(opening: str, topic: str, name: str, rng: random.Random) -> str:
    """Make a title in the scoring form. Most are the bare topic, which is all an untitled album gets."""
    if name in _NAMES["location"]:
        forms = [
            name,
            name,
            f"trip to {name}",
            f"a weekend in {name}",
            f"{name} {rng.randint(1995, 2030)}",
        ]
        return rng.choice(forms + [f"{topic} in {name}"] * 3 * bool(topic))
    if name:
        return (
            f"{name} 's {topic or 'day'}" if f"{name} 's" in opening or not topic else f"{topic} with {name}"
        )
    if not topic:
        return ""
    longer = re.search(
        rf"(?:{_OUTING} (?:at|to|in|on|of|through) (?:the |a )?|{_OWNER} )(?:\w+ )?{re.escape(topic)}\b",
        opening,
    )
    if longer and rng.random() < 0.6:
        return longer[0]
    return rng.choice(_FORMS).format(topic, year=rng.randint(1995, 2030), month=rng.choice(_MONTHS))
