"""Which stories the adapter learns from, and the voice, title and topic that each is given."""

from pathlib import Path

import pytest

from taleframe import corpus
from taleframe.story import Story
from taleframe.storytellers.style.words import voice_of
from taleframe.storytellers.vlm.curation import curate
from taleframe.text import scoring_form

TOLD = (
    "we took the old ferry across the harbor to the island .",
    "then we followed a path of shells up to the lighthouse .",
    "at last the ferry carried us home under the stars .",
)
VAGUE = ("it is very nice .", "here is a picture of the man .", "there was a lot of fun stuff .")
SEEN = (("a ferry in a harbor",), ("a path to a lighthouse",), ("a ferry under stars",))


def story(id, sentences=TOLD, *, from_vist=True, **fields):
    photos = tuple(Path(f"absent/{id}-{at}.jpg") for at in range(len(sentences)))
    anonymised = tuple(sentences) if from_vist else ()
    return Story(id=id, photos=photos, sentences=sentences, anonymised=anonymised, captions=SEEN, **fields)


def curated(*stories, most=10, drop_offensive=True):
    chosen = curate(stories, most, drop_offensive=drop_offensive, capitalise=str, seed=0)
    return [each.story for each in chosen]


@pytest.mark.parametrize(
    ("passages", "voice"),
    [
        (["My dog ran.", "I followed.", "We rested."], "i"),
        (["The bus came.", "It took us home."], "we"),
        (["The swedes were in town.", "They ate mince pies."], "they"),
    ],
)
def test_the_pronouns_give_the_voice(passages, voice):
    assert voice_of(passages) == voice


def test_a_particular_story_is_chosen_before_a_vague_one():
    vague = ("we had a very nice day .", *VAGUE[1:])
    assert [s.id for s in curated(story("vague", vague), story("told"), most=1)] == ["told"]


def test_a_small_data_set_is_learnt_whole_and_as_typed():
    typed = ("Here is Oma's NEW boat!", "it is very nice .", "We're off to the location.")
    given = story("own", typed, from_vist=False, title="Maiden voyage", topic="A boat", voice="They")
    (each,) = curate([given], 10, drop_offensive=True, capitalise=str, seed=0)
    assert each.story.sentences == (typed[0], "It is very nice.", typed[2]) and not each.weak
    assert (each.story.title, each.story.topic, each.story.voice) == ("Maiden voyage", "A boat", "they")


def test_an_untitled_story_is_titled_with_a_phrase_of_its_own():
    (told,) = curated(story("a"))
    assert "ferry" in told.topic.lower() and "ferry" in told.title.lower()


def test_a_placeholder_becomes_a_name_that_the_title_gives():
    (told,) = curated(story("a", ("[female] took the ferry .", TOLD[1], "then [female] slept .")))
    name = told.sentences[0].split()[0]
    assert name.isalpha() and name in told.title and told.sentences[2] == f"Then {name} slept."


def test_a_story_that_no_one_name_can_mend_is_left_out():
    assert curated(story("a", ("[female] met [male] at organization .", *TOLD[1:]))) == []


def test_offensive_stories_are_left_out_unless_asked_for():
    rude = story("rude", ("we missed the fucking ferry .", *TOLD[1:]))
    assert [s.id for s in curated(rude, story("mild"))] == ["mild"]
    assert len(curated(rude, drop_offensive=False)) == 1


def test_the_style_stories_are_all_usable_and_keep_their_voice():
    found = corpus.read(Path(__file__).parents[1] / "data" / "style-stories.jsonl")
    assert not found.faults and len(found.stories) > 200
    assert [s.id for s in found.stories if voice_of(list(map(scoring_form, s.sentences))) != s.voice] == []
