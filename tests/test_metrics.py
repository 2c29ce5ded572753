"""The metrics that need no model, against pycocoevalcap and hand-worked cases; and their statistics."""

import random
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from support.scoring import values

from taleframe import TaleframeError, score

WORDS = st.sampled_from("we the a cat dog ran sat home , . !".split())


def texts(least):
    return st.lists(WORDS, min_size=least, max_size=25).map(" ".join)


@given(st.lists(st.tuples(texts(0), st.lists(texts(1), min_size=1, max_size=4)), min_size=1, max_size=7))
def test_bleu_rouge_and_cider_agree_with_pycocoevalcap(items):
    stories, references = zip(*items, strict=True)
    given = dict(enumerate(references)), {at: [story] for at, story in enumerate(stories)}
    ours = score(stories, references, metrics="bleu,rouge-l,cider", resamples=1)
    bleu = zip(*Bleu(4).compute_score(*given, verbose=0), strict=True)
    theirs = [*bleu, Rouge().compute_score(*given), Cider().compute_score(*given)]
    for (name, mine), (whole, each) in zip(ours.systems[0].scores.items(), theirs, strict=True):
        if mine.value is None:
            assert name == "cider" and whole == 0
        else:
            assert [mine.value, *mine.items.values()] == pytest.approx(100 * np.array([whole, *each]))


def test_repetition_sums_over_stories_before_dividing():
    found = values(score(["a b a b a", "c d"], metrics="rep,diversity"))
    expected = {"rep-1": 3 / 7, "rep-2": 2 / 5, "rep-3": 1 / 3, "rep-4": 0, "diversity": 3 / 5 * 2 / 3}
    assert found == pytest.approx({name: 100 * value for name, value in expected.items()})


@pytest.mark.parametrize(
    ("story", "between", "within"),
    [
        ("a b . c d .", 0, 0),
        ("a a b . a c !", 2 / 3, 0),  # repeats multiply
        ("a b c d a b . x ?", 0, 2 / 4),  # a short last chunk counts
        ("[male] ran . [female] sat . x .", 2 / 6 / 3, 0),  # brackets are tokens
    ],
)
def test_rovist_nr(story, between, within):
    assert values(score([story], metrics="rovist-nr")) == pytest.approx(
        {"rovist-nr": 100 * (1 - (between + within) / 2)}
    )


def test_rovist_nr_of_more_sentences_than_one_block():
    assert score(["a b . " * 300 + "c ."], metrics="rovist-nr")["rovist-nr"].value == pytest.approx(
        100 * (1 - 299 / 301 / 2)
    )


def test_case_and_attached_punctuation_change_nothing():
    found = score(["We didn't see Mr. Fox, sadly."], ["we did n't see mr. fox , sadly ."], metrics="bleu-4")
    assert found["bleu-4"].value == pytest.approx(100)


def test_text_in_the_scoring_form_keeps_its_odd_tokens():
    assert score(["tea w/ w/ cake ."], metrics="rep-1")["rep-1"].value == pytest.approx(100 / 5)


def test_punctuation_can_be_left_out():
    found = score(["We ran, fast!"], ["we ran fast ."], metrics="rouge-l", punctuation=False)
    assert found["rouge-l"].value == pytest.approx(100) and "no-punctuation" in found.systems[0].signature


@pytest.mark.parametrize(
    ("stories", "references", "metric", "reason"),
    [
        (["a cat sat ."], ["a cat sat ."], "cider", "two items"),
        (["a cat sat ."], None, "bleu-1", "no references"),
        (["a cat sat ."], [[" "]], "rouge-l", "no references"),
        ([], [], "rep-1", "no items"),
        (["a cat sat ."], None, "rovist-nr", "two sentences"),
        ([""], None, "rep-1", "empty"),
        (["a cat"], None, "diversity", "under 4 tokens"),
    ],
)
def test_what_is_undefined_has_a_reason_and_is_never_zero(stories, references, metric, reason):
    found = score(stories, references)[metric]
    assert (found.value, found.low, found.high) == (None, None, None) and reason in found.reason


def test_an_empty_story_is_scored_and_counted():
    found = score(["a cat sat . it slept .", ""], ["a cat sat . it slept .", "a dog ran ."])
    assert found.systems[0].n == found["rouge-l"].n == 2 and found["rouge-l"].value == pytest.approx(50)
    assert found["rovist-nr"].items == {"0": 100, "1": None} and "1 of 2" in found["rovist-nr"].note


def test_an_item_without_references_is_left_out_of_the_metrics_that_need_them():
    found = score(["a cat .", "b b", "a dog ."], ["a cat .", [], "a hen ."])
    alone = score(["a cat .", "a dog ."], ["a cat .", "a hen ."])
    assert (found["cider"].value, found["cider"].n, found["rep-1"].n) == (alone["cider"].value, 2, 3)
    assert "no reference" in found["cider"].note


@pytest.mark.parametrize("huge", ["word " * 50_000, "a " * 10_001])
def test_a_huge_story_or_reference_is_refused(huge):
    for pair in (([huge], ["a"]), (["a"], [huge])):
        with pytest.raises(TaleframeError, match="limit of 10,000 tokens"):
            score(*pair)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((["a", "b"], ["a"]), "2 stories"),
        (("a",), "list of stories"),
        (([1],), "strings"),
        ((["a"], "a"), "list"),
    ],
)
def test_lists_that_do_not_fit_are_refused(arguments, words):
    with pytest.raises(TaleframeError, match=words):
        score(*arguments)


def noisy(chance, items, right):
    return [" ".join(word if chance.random() < right else "x" for word in "abcdefgh") for _ in range(items)]


def test_the_interval_of_a_mean_is_the_normal_one():
    found = score(noisy(random.Random(0), 400, 0.6), [" ".join("abcdefgh")] * 400, resamples=4000)["rouge-l"]
    half = 1.96 * np.std(list(found.items.values())) / 20
    assert (found.value - found.low, found.high - found.value) == pytest.approx((half, half), rel=0.08)


def test_the_paired_test_matches_the_enumerated_one():
    chance = random.Random(1)
    systems = {"a": noisy(chance, 9, 0.5), "b": noisy(chance, 9, 0.65)}
    a, b = (s.scores["rouge-l"] for s in score(systems, ["a b c d e f g h"] * 9, resamples=20_000).systems)
    gaps = np.subtract(list(b.items.values()), list(a.items.values()))
    exact = np.mean([abs(gaps @ signs) >= abs(gaps.sum()) - 1e-9 for signs in product((1, -1), repeat=9)])
    assert a.difference is None and 0.01 < exact < 0.9
    assert (b.difference.p, b.difference.value) == pytest.approx((exact, gaps.mean()), abs=0.01)


def test_pairing_finds_a_small_steady_gain_and_none_in_a_copy():
    first = noisy(random.Random(2), 60, 0.5)
    systems = {"first": first, "copy": first, "better": [text.replace(" x", "", 1) for text in first]}
    base, copy, better = (s.scores["rouge-l"] for s in score(systems, ["a b c d e f g h"] * 60).systems)
    assert (copy.difference.p, copy.difference.low, copy.difference.high) == (1, 0, 0)
    assert better.low < base.high and better.difference.low > 0 and better.difference.p < 0.01


def test_the_seed_alone_moves_an_interval():
    stories = noisy(random.Random(3), 30, 0.5)
    references = ["a b c d e f g h"] * 30
    first, again, other = (score(stories, references, seed=seed)["bleu-2"] for seed in (0, 0, 1))
    assert first == again and first.value == other.value and first.low != other.low


@pytest.mark.parametrize("story", ["we had fun. it was hot ...", "it ran (fast): wow .", "[male]. we left ."])
def test_half_tokenised_text_is_tokenised(story):
    assert score([story], [story.upper()], metrics="rouge-l")["rouge-l"].value == pytest.approx(100)


def test_a_difference_is_over_the_items_that_both_systems_have_a_score_for():
    systems = {"a": ["a b . a c .", "a a . a a ."], "b": ["a b . a c .", "one sentence ."]}
    assert score(systems, metrics="rovist-nr").systems[1].scores["rovist-nr"].difference.value == 0


def test_location_is_a_word_in_cased_text_and_a_placeholder_in_vists():
    items = score(["A remote location.", "we saw location ."]).systems[0]._items
    assert [item.story.reading for item in items] == ["A remote location.", "We saw the place."]


@pytest.mark.parametrize("key", ["meteor", 0, ["cider"]])
def test_a_score_that_was_not_computed_is_refused_with_those_that_were(key):
    found = score(["a dog ran ."], ["a dog sat ."], metrics="rouge-l,cider")
    with pytest.raises(KeyError, match=r"^There is no score .*: rouge-l, cider\.$") as raised:
        found[key]
    assert isinstance(raised.value, TaleframeError)
