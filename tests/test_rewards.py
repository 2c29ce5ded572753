"""Each reward against a hand-worked case, and the policy gradient against the exact one."""

import itertools
import math
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from taleframe import Story, TaleframeError
from taleframe.rewards import REWARDS, base
from taleframe.rewards.base import Sample, Setup
from taleframe.rewards.bleu import smoothed_bleu
from taleframe.rewards.mixture import Mixture
from taleframe.rewards.policy import advantages, policy_loss
from taleframe.rewards.settings import RewardSettings
from taleframe.runtime.devices import Runtime
from taleframe.topics import survey

PHOTOS = (Path("a.jpg"), Path("b.jpg"))
ALBUM = Story(id="album", photos=PHOTOS, captions=(("lake",), ("lake",)))
SENTENCES = st.lists(st.sampled_from("a b c d .".split()), min_size=1, max_size=12).map(" ".join)


class Compass:
    """Gives a text the direction of its last word, so that each cosine is known."""

    name = "compass"
    identity = name
    calls = 0
    batch_size = 1

    def __init__(self, *_):
        self.angles = {"lake": 0, "boat": 60, "cake": 90, "hill": 180}

    def tokenise(self, texts):
        return [list(text.encode()) for text in texts]

    def encode_texts(self, texts):
        Compass.calls += len(texts)
        angles = torch.tensor([math.radians(self.angles[text.split()[-1]]) for text in texts])
        return torch.stack([angles.cos(), angles.sin()], dim=1)


@pytest.fixture
def compass(monkeypatch, tmp_path):
    monkeypatch.setattr(base, "load_text", Compass)
    monkeypatch.setattr(survey, "load_joint", Compass)
    (tmp_path / "topics.txt").write_text("cake\nlake\nhill\n")
    return str(tmp_path / "topics.txt")


def rated(attempts, rewards, train=(), **settings):
    """By reward, the values of each attempt's passages. An attempt is (told, human)."""
    with ExitStack() as opened:
        chosen = RewardSettings(rewards=rewards, **settings)
        rate = Mixture(Setup(chosen, train, [], [ALBUM], Runtime.choose("cpu"), opened))
        found = rate([Sample(ALBUM, tuple(told), tuple(human)) for told, human in attempts])
    return {name: np.array(values) for name, values in found.items()}


def one(name, told, human=("", ""), **settings):
    return rated([(told, human)], {name: 1}, **settings)[name][0].tolist()


@given(SENTENCES, st.lists(SENTENCES, min_size=1, max_size=3))
def test_smoothed_bleu_equals_nltk(text, references):
    theirs = sentence_bleu(
        [each.split() for each in references], text.split(), smoothing_function=SmoothingFunction().method3
    )
    assert smoothed_bleu(text, references) == pytest.approx(theirs)


def test_bleu_is_of_the_whole_story_unless_asked_by_passage():
    told = ["we rowed out", "we swam"]
    human = ["we rowed out", "it rained hard"]
    # 3 of 5 words, 2 of 4 pairs, 1 of 3 triples, and half a match for 2 fours; 5 words against 6.
    whole = math.exp(1 - 6 / 5) * (3 / 5 * 2 / 4 * 1 / 3 * 0.5 / 2) ** 0.25
    assert one("bleu", told, human) == pytest.approx([whole, whole])
    assert one("bleu", told, human, bleu_by_passage=True) == pytest.approx([0.5**0.25, 0])
    assert one("bleu", ["", ""], human) == [0, 0]


def test_expressiveness_falls_with_what_was_said_before():
    told = ["we rowed on the lake", "we rowed on the sea", "they slept", "we rowed on the lake"]
    again = (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    assert one("expressiveness", told) == pytest.approx([1, 1 - again, 1, 0])


def test_relevance_weighs_the_lemmas_of_what_people_saw():
    written = [("the dogs chased a ball", "we left"), ("a dog slept", "we left")]
    train = [Story(id=str(n), photos=PHOTOS, sentences=each) for n, each in enumerate(written)]
    # "dog" is 2/3 of the nouns, so an n-gram with it weighs 13/3. Only "the", "dog" and "the dog" match.
    dog = 13 / 3
    precisions = [(1 + dog + 1) / (2 + dog + 1), (dog + 1) / (2 * dog + 1), 1 / (dog + 1), 1 / 2]
    expected = math.exp(1 - 5 / 3) * math.prod(map(pow, precisions, (0.4, 0.3, 0.2, 0.1)))
    assert one("relevance", ["the dog slept", "it rained"], written[0], train=train) == pytest.approx(
        [expected, 0]
    )


def test_relevance_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "simplemma", None)
    with pytest.raises(TaleframeError, match=r"simplemma.*reco-rl"):
        one("relevance", ["a", "b"])


def test_coherence_is_the_chance_that_a_passage_comes_next(frozen):
    told = ["we rowed out .", "a heron watched us from the reeds ."]
    folder = frozen / "bert"
    model, tokenizer = (
        kind.from_pretrained(folder) for kind in (tf.BertForNextSentencePrediction, tf.AutoTokenizer)
    )
    expected = [
        model(**tokenizer(*pair, return_tensors="pt")).logits.softmax(-1)[0, 0].item()
        for pair in (("", told[0]), told)
    ]
    assert one("coherence", told, coherence_model=str(folder)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.real
def test_bert_prefers_the_passage_that_follows():
    opening = "we rowed across the lake at dawn ."
    sequels = ["the water was calm around our boat .", "interest rates rose in the third quarter ."]
    found = rated([([opening, sequel], []) for sequel in sequels], {"coherence": 1})["coherence"]
    assert found[0, 1] > 0.9 > 0.1 > found[1, 1]


@pytest.mark.parametrize(
    ("told", "visual", "language"),
    [("the lake", 1, 0), ("a small boat", 0.5, math.sqrt(3) / 2), ("the hill", -1, 0), ("it was", 0, 0)],
)
def test_the_topic_rewards_are_cosines_to_the_story_s_own_topic(compass, told, visual, language):
    weights = {"bleu": 0.5, "visual_topic": 0.3, "language_topic": 0.7}
    found = rated([([told, "."], ["birthday cake", "!"])], weights, candidates=compass)
    assert found["visual_topic"][0] == pytest.approx([visual] * 2, abs=1e-3)
    assert found["language_topic"][0] == pytest.approx([language] * 2, abs=1e-3)
    assert found["reward"][0] == pytest.approx([0.3 * visual + 0.7 * language] * 2, abs=1e-3)


def test_a_phrase_is_encoded_once_for_all_runs(compass):
    before = Compass.calls
    for _ in range(2):
        rated([(["wooden boat", "."], ["iced cake", "."])] * 3, {"language_topic": 1})
    assert Compass.calls - before == 2


def test_no_reward_depends_on_the_other_stories_of_its_batch(frozen):
    passages = ["we rowed across the lake .", "", "a heron watched us from the tall reeds all day .", "cake"]
    attempts = [(pair, pair[::-1]) for pair in itertools.permutations(passages, 2)]
    models = {"topic_encoder": "siglip", "phrase_encoder": "bert", "coherence_model": "bert"}
    settings = {key: str(frozen / name) for key, name in models.items()} | {"candidates": "packaged"}
    together = rated(attempts, dict.fromkeys(REWARDS, 1), **settings)
    for at in (0, 5, 11):
        for name, alone in rated(attempts[at : at + 1], dict.fromkeys(REWARDS, 1), **settings).items():
            assert alone[0] == pytest.approx(together[name][at], abs=1e-4), name


@pytest.mark.parametrize(("rewards", "cause"), [({"blue": 1}, "blue"), ({"bleu": 0}, "one reward")])
def test_rewards_that_cannot_be_meant_are_refused(rewards, cause):
    with pytest.raises(TaleframeError, match=cause):
        RewardSettings.parse({"rewards": rewards}, "The recipe")


def test_every_passage_is_judged_against_the_mean_of_its_samples():
    found = advantages([np.array([1.0, 0.0]), np.array([2.0, 0.0]), np.array([6.0, 3.0])])
    assert found.tolist() == [[-2, -1], [-1, -1], [3, 2]]


def test_the_policy_loss_is_a_sum_over_passages_and_counts_tokens():
    log_probs = [
        [torch.tensor([-1.0, -2.0]), torch.tensor([-4.0])],
        [torch.tensor([-0.5]), torch.tensor([-1.0])],
    ]
    total, tokens = policy_loss(log_probs, [(1, 0.5), (-1, -0.5)])
    assert (float(total), tokens) == (3 + 2 - 0.5 - 0.5, 5)
