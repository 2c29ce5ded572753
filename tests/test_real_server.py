"""The writer for chat servers, against llama.cpp's server with SmolVLM-256M.

That model is too small to tell a good story, so these tests are of the protocol.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from support.chat_server import llama_server
from support.pictures import SAMPLES

import taleframe
from taleframe.errors import TaleframeError
from taleframe.story import Photo
from taleframe.writers.base import Request, ignore
from taleframe.writers.server import ServerWriter

pytestmark = pytest.mark.real

KEY = "a-key-for-the-tests"
PHOTOS = tuple(map(Photo, sorted(SAMPLES.glob("*.jpg"))))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf") / "smolvlm"
    script = Path(__file__).parents[1] / "benchmarks" / "to_gguf.py"
    subprocess.run([sys.executable, script, folder, "HuggingFaceTB/SmolVLM-256M-Instruct"], check=True)
    return folder


@pytest.fixture(scope="module")
def address(weights):
    with llama_server(weights, "--key", KEY, "--threads", 1) as running:
        yield running


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("TALEFRAME_API_KEY", KEY)


@pytest.mark.parametrize(("send", "count"), [("photos", 2), ("descriptions", 5)])  # a picture takes 15 s
def test_photos_are_told_and_the_words_stream(address, send, count, caplog, monkeypatch):
    monkeypatch.setattr("taleframe.writers.server.REWRITES", 0)  # this model would use them all
    reports = []
    story = taleframe.tell(PHOTOS[:count], endpoint=address, send=send, progress=reports.append)
    assert len(story.sentences) == count
    if send == "descriptions":  # given several pictures, this model often ignores them all
        assert any(word in str(story).lower() for word in ("coffee", "cat", "rocket")), story
    assert any(len(progress.passages) > progress.done for progress in reports)
    assert "refused" not in caplog.text


def test_a_wrong_key_is_one_line(address, monkeypatch):
    monkeypatch.setenv("TALEFRAME_API_KEY", "another")
    with pytest.raises(TaleframeError, match="refused the key"):
        ServerWriter(address, "smolvlm").write(Request(photos=PHOTOS), ignore)


def test_a_text_only_model_and_a_short_context_get_their_remedies(weights, tmp_path):
    (tmp_path / "language.gguf").symlink_to(weights / "language.gguf")
    with llama_server(tmp_path, "--context", 256, "--threads", 1) as address:
        with pytest.raises(TaleframeError, match="Set `send` to descriptions"):
            ServerWriter(address, None).write(Request(photos=PHOTOS), ignore)
        with pytest.raises(TaleframeError, match="longer context"):
            ServerWriter(address, None).write(Request(photos=PHOTOS, captions=("1 2 " * 100,) * 5), ignore)
