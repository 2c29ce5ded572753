"""The writer interface, through the example in the docs, installed as another package would be."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support.data import read_rows, stories_file
from support.pictures import album, cut, exif, save, scene
from support.web import eventually

import taleframe
from taleframe import TaleframeError
from taleframe.web import server

DOC = (Path(__file__).parents[1] / "docs" / "writers.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", DOC, re.DOTALL)[1]
ENTRY_POINTS = tomllib.loads(re.search(r"```toml\n(.*?)```", DOC, re.DOTALL)[1])["project"]["entry-points"]


class Answering(taleframe.Writer):
    def __init__(self, answer, options=()):
        self.answer = answer
        self.options = options

    def write(self, request, report):
        return self.answer(request)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (about := tmp_path / "site" / "diary-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: diary\nVersion: 1\n")
    ((group, entries),) = ENTRY_POINTS.items()
    entries = entries | {"absent": "no_such_module:Diary", "other": "builtins:object"}
    (about / "entry_points.txt").write_text(
        f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items())
    )
    (about.parent / "diary.py").write_text(EXAMPLE)
    monkeypatch.syspath_prepend(about.parent)
    return about.parent


@pytest.fixture
def trip(tmp_path):
    for name, time in (("b.jpg", "09:30"), ("a.jpg", "19:40")):
        save(tmp_path / "trip" / name, scene(0).point(lambda _: 200), exif=exif(f"2024:05:01 {time}:00"))
    return tmp_path / "trip"


def test_the_example_is_short():
    assert len(EXAMPLE.splitlines()) < 30


def test_the_example_tells(installed, command, trip):
    result = command("tell", trip, "--model", "Diary", "--voice", "i")
    assert result.out == "I stopped somewhere bright at 09:30.\nI stopped somewhere bright at 19:40.\n"


def test_the_example_serves(installed, command, trip, monkeypatch):
    seen = {}

    def visit(app, *_):
        client = TestClient(app, "http://localhost")
        seen["models"] = client.get("/api/about").json()["models"]
        photos = [
            client.post("/api/photos", content=p.read_bytes()).json()["id"] for p in sorted(trip.iterdir())
        ]
        seen["refusal"] = client.post("/api/stories", json={"photos": photos, "avoid": ["No."]}).json()
        key = client.post("/api/stories", json={"photos": photos, "keep": ["Mine."]}).json()["id"]
        seen["story"] = eventually(
            lambda: (s := client.get(f"/api/stories/{key}").json())["state"] == "done" and s
        )

    monkeypatch.setattr(server, "run", visit)
    assert command("serve", "--model", "diary", "--port", 0).status == 0
    assert [(model["name"], model["options"]) for model in seen["models"]] == [("diary", ["keep", "voice"])]
    assert "cannot avoid" in seen["refusal"]["error"]
    assert seen["story"]["passages"] == ["Mine.", "We stopped somewhere bright at 09:30."]
    assert seen["story"]["topic"] == "A diary"


def test_the_example_generates(installed, command, tmp_path):
    data = stories_file(tmp_path / "data")
    cut(data.parent / "photos" / "1-0.jpg", 0.3)
    result = command("generate", "--model", "diary", "--data", data, "-o", tmp_path / "told.jsonl")
    rows = read_rows(tmp_path / "told.jsonl")
    assert [row["id"] for row in rows] == ["s0", "s2", "s3", "s4", "s5"] and "1-0.jpg" in result.err
    assert all(len(row["sentences"]) == len(row["photos"]) for row in rows)
    assert rows[0]["sentences"][0].startswith("We stopped") and rows[0]["made_with"]["model"] == "diary"


def test_telling_and_generating_with_it_import_no_torch(installed, trip, data, tmp_path):
    commands = [["tell", str(trip)], ["generate", "--data", str(data), "-o", str(tmp_path / "told.jsonl")]]
    code = (
        "import json, sys; from taleframe.cli import main\n"
        "assert not any(main([*each, '--model', 'diary']) for each in json.loads(sys.argv[1]))\n"
        "assert 'torch' not in sys.modules"
    )
    path = os.pathsep.join([str(installed), *sys.path])
    subprocess.run(
        [sys.executable, "-c", code, json.dumps(commands)], env=os.environ | {"PYTHONPATH": path}, check=True
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["diary", "--seed", "3"], ["takes no seed", "--seed"]),
        (["diary", "--decoder", "beam"], ["no decoding settings", "--decoder and --set"]),
        (["diary", "--base", "somewhere"], ["no frozen model", "--base"]),
        (["diary", "--send", "descriptions"], ["--send", "--endpoint"]),
        (["absent"], ["no_such_module", "Mend its package"]),
        (["other"], ["builtins:object", "taleframe.Writer"]),
    ],
)
def test_what_a_writer_cannot_do_is_one_line(installed, command, trip, arguments, words):
    assert command("tell", trip, "--model", *arguments).refused(*words)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda request: ["a", "b"], "must return"),
        (lambda request: request.story(["Mine."]), "1 passages for 2 photos"),
        (lambda request: request.story("ab"), "list of strings"),
        (lambda request: request.story(["Not mine.", "b"]), "changed a passage"),
    ],
)
def test_a_wrong_answer_is_refused(trip, answer, words):
    with pytest.raises(TaleframeError, match=words):
        taleframe.tell(trip, model=Answering(answer, ["keep"]), keep="Mine.")


def test_a_data_sets_voice_and_seeds_reach_only_a_writer_that_honours_them(data, tmp_path):
    def told(options):
        writer = Answering(lambda r: r.story([f"{r.voice}/{r.seed}"] * len(r.photos)), options)
        return {
            story.sentences[0] for story in taleframe.generate(writer, data=data, out=tmp_path / "s.jsonl")
        }

    assert told([]) == {"/0"}
    assert len(seeded := told(["voice", "seed"])) == 6 and all(each.startswith("we/") for each in seeded)


def test_generate_keeps_each_story_of_a_failed_batch_until_its_photo_changes(tmp_path):
    data = stories_file(tmp_path)
    asked = []

    def answer(request):
        asked.append(request.id)
        if len(asked) == 4:
            raise TaleframeError("The server is gone.")
        return request.story(["A passage."] * len(request.photos))

    with pytest.raises(TaleframeError, match="gone"):
        taleframe.generate(Answering(answer), data=data, out=tmp_path / "told.jsonl")
    album(tmp_path / "new", 1)[0].replace(tmp_path / "photos" / "1-0.jpg")
    (tmp_path / "photos" / "0-0.jpg").touch()
    assert len(taleframe.generate(Answering(answer), data=data, out=tmp_path / "told.jsonl")) == 6
    assert asked == ["s0", "s1", "s2", "s3", "s1", "s3", "s4", "s5"]
