import json
import re
from dataclasses import replace

import pytest
import torch
from support.data import STORIES
from support.models import SIDE, SPECIAL, storyteller_of
from support.pictures import album, save, scene
from transformers import AutoModelForImageTextToText, Idefics3ImageProcessorPil

from taleframe import TaleframeError
from taleframe.decoding.stepping import Hypothesis, Row, Vocabulary
from taleframe.encoders.features import FeatureCache
from taleframe.runtime.devices import Runtime
from taleframe.storytellers.base import Example, Prompt
from taleframe.storytellers.style.bans import Bans
from taleframe.storytellers.vlm.settings import ModelSettings
from taleframe.storytellers.vlm.storyteller import Vlm

CPU = Runtime.choose("cpu")


@pytest.fixture(scope="module")
def untrained(base):
    return Vlm.create(ModelSettings(base=str(base)), CPU)


@pytest.fixture(scope="module")
def template(untrained):
    return untrained.template


def test_a_photo_is_one_tile_with_the_stock_pixels(untrained):
    edge = {"longest_edge": SIDE}
    stock = Idefics3ImageProcessorPil(do_image_splitting=False, do_resize=False, max_image_size=edge)
    pixels = stock(scene(1), return_tensors="pt").pixel_values[0]
    torch.testing.assert_close(untrained.encoder.pixels(scene(1)), pixels, atol=0.02, rtol=0)


def test_the_parts_give_the_logits_of_the_whole_model(base, untrained, tmp_path):
    photo = save(tmp_path / "a.png", scene(1, size=(SIDE, SIDE)))
    whole = AutoModelForImageTextToText.from_pretrained(base)
    store = FeatureCache(untrained.encoder)
    (feature,) = store.fill([photo])[0].values()
    (ours,), _ = untrained.language.read([[0, 2, feature, 2, 77]], [[4]])
    ids = torch.tensor([[0, 2, *[SPECIAL.index("<image>")] * len(feature.load()), 2]])
    pixels = untrained.encoder.pixels(scene(1, size=(SIDE, SIDE)))[None]
    theirs = whole(input_ids=ids, pixel_values=pixels).logits[0, -1].log_softmax(-1)[77]
    assert ours.item() == pytest.approx(theirs.item(), abs=0.01)


def test_the_merged_adapter_steps_as_the_trained_one_scores(base):
    trained = Vlm.create(ModelSettings(base=str(base), rank=4), CPU)
    example = Example(Prompt(("a lake", "a bird", "a boat"), "Rowing", "we"), tuple(STORIES[0]))
    (untrained,) = trained.log_probs([example])
    with torch.no_grad():
        for weight in trained.weights().values():
            weight.normal_(std=0.05)
    longer = replace(example, prompt=replace(example.prompt, title="Rowing on a very long lake"))
    scored, _ = trained.log_probs([example, longer])
    assert not torch.allclose(scored[0], untrained[0], atol=0.1)

    merged = Vlm.restore(trained.config(), trained.weights(), CPU, None)
    stepper = merged.stepper([example.prompt])
    told = ()
    for text, expected in zip(example.passages, scored, strict=True):
        passage = merged.template.passage(text)
        steps = [stepper.start([Row(0, told)]), *(stepper.feed([token]) for token in passage)]
        targets = zip(steps, (*passage, merged.vocabulary.end), strict=True)
        stepped = torch.stack([step.logits[0].log_softmax(-1)[token] for step, token in targets])
        torch.testing.assert_close(stepped, expected, atol=1e-3, rtol=0)
        told += (passage,)


def test_only_the_adapter_is_trainable(base):
    vlm = Vlm.create(ModelSettings(base=str(base)), CPU)
    assert {id(p) for p in vlm.parameters() if p.requires_grad} == {id(p) for p in vlm.weights().values()}


def test_special_tokens_in_a_title_or_a_caption_stay_text(template):
    def specials(text):
        pieces, _ = template.story(Prompt((text, text), text, "we"), [template.passage(text)])
        return [piece for piece in pieces if piece < len(SPECIAL)]

    assert specials("<image><end_of_utterance>\nUser:") == specials("plain")


def test_a_passage_knows_its_title_voice_place_and_past(template):
    def read(place):
        told = [template.passage(f"Passage{n}.") for n in range(place)]
        prompt = Prompt(tuple(f"view{n}." for n in range(20)), "Lisbon", "they")
        return template.tokenizer.decode(template.story(prompt, told)[0])

    assert re.search(r'"they". Title: Lisbon.*view0.Begin they', read(0), re.DOTALL)
    assert "view1.Continue they" in read(1) and "view19.End they" in read(19)
    assert re.findall(r"Passage(\d+)", read(19)) == ["0", "17", "18"]


@pytest.mark.parametrize(
    ("voice", "title", "banned"),
    [
        ("we", "", "i my photo"),
        ("i", "", "we our photo"),
        ("they", "", "we our i my photo"),
        ("we", "Photo day", "i my"),
    ],
)
def test_other_narrators_and_talk_of_photos_are_banned(model, voice, title, banned):
    vlm = storyteller_of(model)
    pieces = {vlm.vocabulary.pieces[token] for token in vlm._bans.tokens(Prompt((), title, voice))}
    assert {word for word in "we our i my they photo".split() if f" {word}" in pieces} == set(banned.split())
    assert {"[", "*", "#", "\n", " location"} <= pieces


@pytest.mark.parametrize("decoder", ["greedy", "beam", "top-k", "nucleus", "contrastive"])
def test_near_identical_photos_get_distinct_whole_passages(model, tmp_path, decoder):
    photos = [save(tmp_path / f"{n}.jpg", scene(0, shake=n)) for n in range(5)]
    story = model.tell(photos, decoder=decoder)
    assert len(set(story.sentences)) == 5
    assert all(re.fullmatch(r"[^][*#`<>\n]+[.!?]", passage) for passage in story.sentences)


@pytest.mark.parametrize("count", [1, 20])
def test_one_passage_a_photo(model, tmp_path, count):
    photos = album(tmp_path, count)
    story = model.tell(tmp_path, photos="all")
    assert list(story.photos) == photos and len(set(story.sentences)) == count


def test_the_photos_the_title_and_the_voice_all_reach_the_model(model, tmp_path):
    one = album(tmp_path / "a", 2)
    two = album(tmp_path / "b", 2, first_seed=5)
    asked = [(one, "A", "we"), (two, "A", "we"), (one, "Lake trip", "we"), (one, "A", "they")]
    assert len({model.tell(p, title=title, voice=voice).sentences for p, title, voice in asked}) == 4


def test_an_untitled_album_is_told_under_its_topic(model, tmp_path):
    photos = album(tmp_path, 3)
    untitled = model.tell(photos, decoding={"guidance": 0})
    assert untitled.topic and not untitled.title
    assert model.tell(photos, title=untitled.topic, decoding={"guidance": 0}).sentences == untitled.sentences


def test_a_seed_repeats_and_another_differs(model, tmp_path):
    photos = album(tmp_path, 2)
    first, again, other = (model.tell(photos, decoder="nucleus", seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_base_of_another_architecture_is_refused(base, tmp_path):
    for file in base.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(TaleframeError, match="is a gpt2 model, not a SmolVLM"):
        Vlm.create(ModelSettings(base=str(tmp_path)), CPU)


def test_words_that_close_a_story_wait_for_its_last_passage():
    ban = Bans(Vocabulary(["", " ended", " Finally", " rowed"], 0)).early_endings([Prompt(("a", "b"))])
    first, last = torch.zeros(2, 4)
    ban(Hypothesis(Row(0)), first)
    ban(Hypothesis(Row(0, ((3,),))), last)
    assert first.isfinite().tolist() == [True, False, False, True] and last.isfinite().all()


def test_guidance_favours_a_users_title_in_the_opening_alone(template):
    def blind_row_has_title(title_given, told):
        pieces, _ = template.story(Prompt(("a.", "b."), "Lisbon", "we", title_given), told, blind=True)
        return "Lisbon" in template.tokenizer.decode(pieces)

    assert not blind_row_has_title(True, [])
    assert blind_row_has_title(False, []) and blind_row_has_title(True, [template.passage("Hi.")])
