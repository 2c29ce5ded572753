"""What a model sees of a data set's stories: their photos, or captions in their place."""

from collections.abc import Sequence

from taleframe.encoders.store import FeatureStore, View
from taleframe.errors import a_few
from taleframe.progress import log
from taleframe.story import Story, has_captions

Encoded = list[tuple[Story, tuple[View, ...]]]  # each story with a view for each of its photos


def from_photos(stories: Sequence[Story], store: FeatureStore) -> Encoded:
    """A story with an unreadable photo is dropped whole: a blank in its place would pass for data."""
    features, errors = store.fill(photo for story in stories for photo in story.photos)
    kept = [story for story in stories if all(photo in features for photo in story.photos)]
    if errors:
        listed = a_few([f"{error.path} ({error.reason})" for error in errors], 3)
        log.warning(
            "Left out %d stories, for %d unreadable photos: %s. `taleframe check` lists them all.",
            *(len(stories) - len(kept), len(errors), listed),
        )
    return [(story, tuple(features[photo] for photo in story.photos)) for story in kept]


def from_captions(stories: Sequence[Story]) -> Encoded:
    return [(story, tuple(each[0] for each in story.captions)) for story in stories if has_captions(story)]
