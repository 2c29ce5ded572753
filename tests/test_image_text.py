"""Image-text encoders, and their texts in the feature store."""

import sys

import pytest
import safetensors.torch
import torch
import transformers as tf
from support import metric_models
from support.pictures import scene
from torch.nn.functional import normalize

from taleframe import TaleframeError
from taleframe.encoders import features
from taleframe.encoders.choice import load_joint
from taleframe.encoders.features import FeatureCache
from taleframe.encoders.store import FeatureStore
from taleframe.runtime.devices import Runtime

SHORT = "A Heron on the lake"
LONG = "we took the train to the coast and " * 30
REAL = pytest.param("google/siglip-base-patch16-224", marks=pytest.mark.real)


def load(name):
    return load_joint(str(name), Runtime.choose("cpu"), "")


@pytest.mark.parametrize("name", ["siglip", "clip", REAL])
def test_a_text_has_one_vector_alone_and_beside_a_long_one(name, frozen, tmp_path):
    name = metric_models.clip(tmp_path) if name == "clip" else frozen / name if name == "siglip" else name
    encoder = load(name)
    whole = tf.AutoModel.from_pretrained(name)
    padding = "max_length" if whole.config.model_type == "siglip" else False
    ids = tf.AutoTokenizer.from_pretrained(name)([SHORT.lower()], padding=padding, max_length=64)["input_ids"]
    expected = normalize(whole.get_text_features(input_ids=torch.tensor(ids)).pooler_output, dim=-1)[0]
    for texts in ([SHORT], [SHORT, LONG]):
        torch.testing.assert_close(encoder.encode_texts(texts)[0], expected, atol=1e-5, rtol=0)
    assert encoder.encode([scene(1), scene(2)]).shape == (2, encoder.width)


def test_texts_are_encoded_once_and_a_stop_loses_one_batch(frozen, tmp_path, monkeypatch):
    encoder = load(frozen / "siglip")
    batches = []
    encode = encoder.encode_texts

    def counting(texts):
        batches.append(texts)
        if len(batches) == 2:
            raise KeyboardInterrupt
        return encode(texts)

    encoder.encode_texts = counting
    monkeypatch.setattr(features, "_TEXTS_AT_ONCE", 2)
    with pytest.raises(KeyboardInterrupt), FeatureStore(encoder, tmp_path / "f") as store:
        store.fill_texts(["a lake", "a cake", "the hill", "the pier"])
    with FeatureStore(encoder, tmp_path / "f") as store:
        vectors = store.vectors(["the hill", "A lake.", "a cake", "the hill"])
    assert batches[2:] == [["the hill"]]
    torch.testing.assert_close(
        vectors, encode(["the hill", "a lake", "a cake", "the hill"]), atol=1e-3, rtol=0
    )


def test_an_empty_text_and_a_lone_surrogate_have_vectors(frozen):
    store = FeatureCache(load(frozen / "siglip"))
    assert store.vectors(["", "lake \ud83d"]).norm(dim=1).tolist() == pytest.approx([1, 1], abs=0.01)


def test_another_kind_of_model_is_refused(frozen):
    with pytest.raises(TaleframeError, match="gpt2 model, not a CLIP"):
        load(frozen / "gpt2")


def test_without_open_clip_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    with pytest.raises(TaleframeError, match=r"Install taleframe\[open-clip\]"):
        load("open_clip:RN50x4-quickgelu/openai")


def test_rn50x4_gives_the_vectors_of_open_clip(tmp_path):
    open_clip = pytest.importorskip("open_clip")
    architecture = "RN50x4-quickgelu"
    file = tmp_path / "random.safetensors"
    assert "openai" in open_clip.list_pretrained_tags_by_model(architecture)
    theirs, _, transform = open_clip.create_model_and_transforms(architecture)
    safetensors.torch.save_file(theirs.eval().state_dict(), file)
    encoder = load(f"open_clip:{architecture}/{file}")
    tokens = open_clip.get_tokenizer(architecture)([SHORT, LONG])
    with torch.inference_mode():
        photo = theirs.encode_image(transform(scene(1))[None], True)
        texts = theirs.encode_text(tokens, True)
    torch.testing.assert_close(encoder.encode([scene(1)]), photo)
    torch.testing.assert_close(encoder.encode_texts([SHORT, LONG]), texts)
    assert (encoder.width, encoder.side) == (640, 576)
    for name in ("RN50x4/nonesuch", "nonesuch/openai", f"RN50x4/{file.rename(tmp_path / 'pickled.pt')}"):
        with pytest.raises(TaleframeError, match="open_clip has no"):
            load(f"open_clip:{name}")
