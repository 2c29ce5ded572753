"""Model folders and feature stores."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
import safetensors.torch
import torch
from support.pictures import album, cut, save, scene

import taleframe
from taleframe import TaleframeError
from taleframe.album.decode import content_key
from taleframe.encoders import features
from taleframe.encoders import store as store_module
from taleframe.encoders.features import FeatureCache
from taleframe.encoders.store import FeatureStore


class Counting:
    side = 16

    def __init__(self, name="mean", stop_after=None, batch_size=1):
        self.name = name
        self.identity = name
        self.batch_size = batch_size
        self.batches = []
        self.calls = 0
        self.stop_after = stop_after

    def encode(self, pictures):
        if self.calls == self.stop_after:
            raise KeyboardInterrupt
        self.calls += 1
        self.batches.append(len(pictures))
        return torch.tensor([picture.getpixel((0, 0)) for picture in pictures], dtype=torch.float32)


def test_photos_are_encoded_in_batches_around_a_broken_one(tmp_path):
    photos = album(tmp_path, 6)
    encoder = Counting(batch_size=3)
    photos[-1].write_bytes(b"")
    batched = FeatureCache(encoder)
    single = FeatureCache(Counting())
    (ours, errors) = batched.fill(photos)
    (theirs, _) = single.fill(photos)
    assert all(torch.equal(ours[photo].load(), theirs[photo].load()) for photo in photos[:-1])
    assert encoder.batches == [3, 2]
    assert [error.path for error in errors] == photos[-1:]


def test_features_are_keyed_by_content(tmp_path):
    encoder = Counting()
    (first, second) = album(tmp_path, 2)
    with FeatureStore(encoder, tmp_path / "f") as store:
        before = store.fill([first, second])[0][first].load()
    renamed = second.rename(tmp_path / "renamed.jpg")
    save(first, scene(9))
    with FeatureStore(encoder, tmp_path / "f") as store:
        assert not torch.equal(store.fill([first, renamed])[0][first].load(), before)
    assert encoder.calls == 3


def test_a_photo_is_read_again_only_if_its_file_has_changed(tmp_path, monkeypatch):
    encoder = Counting()
    (first, second) = album(tmp_path, 2)
    read = []
    monkeypatch.setattr(store_module, "_SETTLED_SECONDS", 0.05)
    monkeypatch.setattr(features, "content_key", lambda photo: read.append(photo) or content_key(photo))
    time.sleep(0.1)
    with FeatureStore(encoder, tmp_path / "f") as store:
        before = store.fill([first, second])[0]
        was = first.stat()
        first.write_bytes(second.read_bytes()[: was.st_size].ljust(was.st_size, b"\0"))
        os.utime(first, ns=(was.st_atime_ns, was.st_mtime_ns))  # as a careful editor does
        time.sleep(0.1)
        after = store.fill([first, second])[0]
    assert read == [first, second, first]
    assert after[second] == before[second] and after.get(first) != before[first]


def test_a_store_from_before_stamps_keeps_its_features(tmp_path):
    encoder = Counting()
    photos = album(tmp_path, 2)
    for _ in range(2):
        with FeatureStore(encoder, tmp_path / "f") as store:
            assert len(store.fill(photos)[0]) == 2
        with closing(sqlite3.connect(tmp_path / "f")) as db:
            db.execute("DROP TABLE stamps")
    assert encoder.calls == 2


def test_extraction_carries_on_after_a_stop(tmp_path):
    photos = album(tmp_path, 5)
    encoder = Counting()
    with pytest.raises(KeyboardInterrupt), FeatureStore(Counting(stop_after=3), tmp_path / "f") as store:
        store.fill(photos)
    with FeatureStore(encoder, tmp_path / "f") as store:
        assert len(store.fill(photos)[0]) == 5
    assert encoder.calls == 2


@pytest.mark.parametrize("kept", [5, 100, 4096, 5000, -4096, -1])
def test_a_store_that_is_cut_short_is_made_again(tmp_path, caplog, kept):
    photos = album(tmp_path, 2)
    found = []
    for _ in range(2):
        with FeatureStore(Counting(), path := tmp_path / "f") as store:
            found.append(store.vectors(list(store.fill(photos)[0].values())))
        path.write_bytes(path.read_bytes()[:kept])
    assert torch.equal(*found) and caplog.text.count("made again") == 1


def test_a_store_of_another_encoder_is_refused_naming_both(tmp_path):
    with (
        FeatureStore(Counting("first"), tmp_path / "f"),
        pytest.raises(TaleframeError, match=r"first.*second"),
    ):
        FeatureStore(Counting("second"), tmp_path / "f")


def test_a_file_that_is_no_store_is_left_as_it_was(tmp_path):
    (tmp_path / "notes").write_text("mine " * 100)
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.execute("CREATE TABLE mine (x)")
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(TaleframeError, match="Cannot use the feature store"):
            FeatureStore(Counting(), path)
        assert path.read_bytes() == before


@pytest.fixture
def folder(run, tmp_path):
    (tmp_path / "moved").mkdir()
    for name in ("config.json", "model.safetensors"):
        shutil.copy(run / name, tmp_path / "moved")
    return tmp_path / "moved"


def test_a_moved_model_folder_tells_the_same_story(model, folder, base, tmp_path):
    photos = album(tmp_path, 2)
    expected = model.tell(album(tmp_path, 2))
    assert taleframe.tell(photos, model=folder, precision="float32") == expected
    copy = shutil.copytree(base, tmp_path / "base")
    assert taleframe.tell(photos, model=folder, precision="float32", base=copy) == expected


def test_a_base_of_the_same_width_is_refused_naming_both(folder, base, other_base):
    with pytest.raises(TaleframeError, match=f"{base.name}.*{other_base.name}"):
        taleframe.load(folder, base=other_base)


@pytest.mark.parametrize("fault", ["missing", "extra", "shape"])
def test_loading_is_strict(folder, fault):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    name = "surplus" if fault == "extra" else min(weights)
    weights[name] = torch.zeros(1)
    if fault == "missing":
        del weights[name]
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    with pytest.raises(TaleframeError, match=name):
        taleframe.load(folder)


def test_damaged_weights_are_named(folder):
    cut(folder / "model.safetensors", 0.5)
    with pytest.raises(TaleframeError, match=r"model\.safetensors is damaged"):
        taleframe.load(folder)


def test_a_later_format_asks_for_an_upgrade(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": 2}))
    with pytest.raises(TaleframeError, match="Upgrade"):
        taleframe.load(folder)
