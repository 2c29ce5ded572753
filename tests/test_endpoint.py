"""`--endpoint` in the commands and on the page, against a fake server."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect
from support.chat_server import fake_server, good, part, prompt_of, says
from support.data import read_rows
from support.pictures import SAMPLES, album, cut
from support.web import LOCAL, listening, looks_right

import taleframe
from taleframe.storytellers.vlm.descriptions import confident_part
from taleframe.web import telling
from taleframe.writers.descriptions import LocalDescriber

KEY = "sk-Secret0123456789"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TALEFRAME_API_KEY", KEY)
    with fake_server() as running:
        yield running


def test_telling_from_photos_imports_no_torch(server):
    code = (
        "import sys; from taleframe.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    arguments = [sys.executable, "-c", code, "tell", SAMPLES, "--endpoint", server.url]
    told = subprocess.run(arguments, capture_output=True, text=True, env=os.environ, check=True)
    assert told.stdout.splitlines() == [part(number) for number in range(1, 6)]
    assert "sent to" not in told.stderr


def test_generate_records_the_server_and_never_the_key(server, command, data, tmp_path):
    result = command("generate", "--endpoint", server.url, "--data", data, "-o", out := tmp_path / "s.jsonl")
    rows = read_rows(out)
    assert len(rows) == 6 and KEY not in out.read_text() + result.err
    assert [rows[0]["made_with"][key] for key in ("model", "send")] == ["tiny", "photos"]


def test_a_story_that_the_server_refuses_is_left_out_and_tried_again_alone(server, command, data, tmp_path):
    arguments = ["generate", "--endpoint", server.url, "--data", data, "-o", out := tmp_path / "s.jsonl"]
    server.script = [good, says("", finish="content_filter")]
    assert "Left out the story s1" in command(*arguments).err and len(read_rows(out)) == 5
    asked = len(server.bodies)
    assert command(*arguments).status == 0 and len(read_rows(out)) == 6
    assert len(server.bodies) == asked + 1 and list(tmp_path.iterdir()) == [out]


def test_a_reply_may_begin_with_a_field_of_its_own(server, tmp_path):
    server.script = [says('{"title": "A day", "passage_1": "We met."}')]
    assert taleframe.tell(album(tmp_path, 1), endpoint=server.url).sentences == ("We met.",)


def test_the_describing_model_is_loaded_with_the_writer(server, tmp_path):
    with pytest.raises(taleframe.TaleframeError, match=r"has no config\.json"):
        taleframe.load(endpoint=server.url, send="descriptions", base=tmp_path)


def test_tell_says_what_will_leave(server, command):
    server.models = ["large:cloud"]
    result = command("tell", SAMPLES, "--endpoint", server.url, "--model", "large:cloud")
    assert result.status == 0 and result.err.count("Small copies of the photos") == 1


def test_so_does_the_page(server, visit, tmp_path):
    server.models = ["large:cloud"]
    model = taleframe.load("large:cloud", endpoint=server.url)
    with telling.opened({model.name: model}, LOCAL, "") as app, listening(app) as address:
        page = visit(address, phone=True)
        expect(page.get_by_role("note")).to_contain_text("Small copies of the photos")
        page.locator("#files").set_input_files(album(tmp_path, 2))
        page.get_by_role("button", name="Tell the story").click()
        expect(page.get_by_label("Passage 2", exact=True)).to_have_value(part(2))
        looks_right(page, "server")


def test_the_page_offers_only_what_a_writer_honours(visit, tmp_path):
    class Counting(taleframe.Writer):
        told = 0

        def write(self, request, report):
            self.told += 1
            return request.story([f"Story {self.told}."] * len(request.photos))

    with telling.opened({"plain": taleframe.load(Counting())}, LOCAL, "") as app, listening(app) as address:
        page = visit(address)
        expect(page.locator("#files")).not_to_have_attribute("accept", "")
        page.locator("#files").set_input_files(album(tmp_path, 2))
        for number, button in enumerate(["Tell the story", "Tell it again"], start=1):
            page.get_by_role("button", name=button).click()
            expect(page.get_by_label("Passage 2", exact=True)).to_have_value(f"Story {number}.")
            expect(page.locator("#downloads")).to_be_visible()
        page.get_by_label("Passage 1", exact=True).fill("Mine.")
        expect(
            page.locator('#voices, #notice, [data-do="another"], [data-do="carryOn"]').filter(visible=True)
        ).to_have_count(0)


def test_descriptions_are_made_once_on_this_computer_and_only_they_are_sent(
    server, run, tmp_path, monkeypatch
):
    describer = LocalDescriber("cpu", "float32", None, run)
    monkeypatch.setattr("taleframe.writers.descriptions.LocalDescriber", lambda *_: describer)
    photos = album(tmp_path, 2)
    model = taleframe.load(endpoint=server.url, send="descriptions")
    model.prepare(photos)
    monkeypatch.setattr("taleframe.storytellers.vlm.descriptions.decode", None)
    assert len(model.tell(photos).sentences) == 2
    (body,) = server.bodies
    assert isinstance(body["messages"][0]["content"], str)
    assert all(describer(taleframe.Photo(photo))[:12] in prompt_of(body) for photo in photos)
    with pytest.raises(taleframe.PhotoError, match="IMG_1"):
        describer(taleframe.Photo(cut(photos[0], 0.3)))


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ("a man on a bench in a park.", "A man on a bench in a park."),
        ("a man on a bench next to a ?goose in a park.", "A man on a bench."),
        ("a ?goose ?on ?the lawn.", "A goose on the lawn."),
        ('a shop with a sign that reads "TOWER".', "A shop with a sign."),
        ('two cakes, one of which says "Happy".', "Two cakes."),
        ("a flag above the Washington Monument.", "A flag."),
        ("a red car, possibly a race car, on a track.", "A red car."),
        (
            "four people and two dogs on a three-lane road.",
            "Several people and two dogs on a three-lane road.",
        ),
    ],
)
def test_a_description_stops_at_its_first_doubtful_phrase(answer, kept):
    words = answer.split()  # one that is marked is unlikely
    assert (
        confident_part([f" {w.lstrip('?')}" for w in words], [0.1 if w[0] == "?" else 0.5 for w in words])
        == kept
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--decoder", "beam"], ["--decoder"]),
        (["--base", "copy"], ["--base"]),
        (["--send", "all"], ["'all'"]),
    ],
)
def test_a_mistake_is_one_line_and_sends_nothing(server, command, arguments, words):
    assert command("tell", SAMPLES, "--endpoint", server.url, *arguments).refused(*words)
    assert not server.bodies
