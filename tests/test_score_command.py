"""`taleframe score` and what it writes."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from support import scoring
from support.data import read_rows
from support.scoring import TOLD, saved

import taleframe

ODD_NAME = "=1+<b>a|b_c&$x^$%"


@pytest.fixture(scope="module")
def vist(tmp_path_factory):
    return scoring.small_vist(tmp_path_factory.mktemp("vist"), photos=range(100, 105))


@pytest.fixture
def score(command, vist, tmp_path):
    first = saved(tmp_path / "ours.json", scoring.challenge(TOLD))
    second = saved(tmp_path / f"{ODD_NAME}.json", scoring.by_story(dict.fromkeys(TOLD, "we <i> left")))
    return lambda *arguments: command("score", first, second, "--data", vist, *arguments)


def test_json_has_a_signature_intervals_and_reasons(score):
    first, second = json.loads(score("--format", "json", "--metrics", "Bleu_4, CIDEr,rovist-nr").out)[
        "systems"
    ]
    assert (first["name"], first["n"], list(first["scores"])) == ("ours", 3, ["bleu-4", "cider", "rovist-nr"])
    parts = r"protocol:album\|split:test\|n:3\|refs:\w{8}\|tok:vist\|idf:split-3-\w{8}\|meteor:none"
    assert re.fullmatch(rf"{parts}\|resamples:1000@0\|version:{taleframe.__version__}", first["signature"])
    cider = first["scores"]["cider"]
    undefined = second["scores"]["rovist-nr"]
    assert (
        cider["low"] < cider["value"] < cider["high"] and second["scores"]["cider"]["difference"]["value"] < 0
    )
    assert undefined["value"] is None and "two sentences" in undefined["reason"]


@pytest.mark.parametrize("format", ["table", "md", "latex", "html"])
def test_each_table_has_the_figures_the_reasons_and_the_signature(score, format):
    first = json.loads(score("--format", "json").out)["systems"][0]
    cider = first["scores"]["cider"]
    written = score("--format", format).out
    assert f"{cider['value']:.2f}" in written and f"[{cider['low']:.2f}, {cider['high']:.2f}]" in written
    assert first["signature"] in written and "under two sentences" in written


def test_a_systems_name_stays_text(score, tmp_path):
    page = MarkdownIt().enable("table").render(score("--format", "md").out)
    assert "<td>=1+&lt;b&gt;a|b_c&amp;$x^$%</td>" in page
    assert (
        r"=1+\textless{}b\textgreater{}a\textbar{}b\_c\&\$x\textasciicircum{}\$\% &"
        in score("--format", "latex").out
    )
    assert not re.search("<[bi][ >]", score("--format", "html").out)
    sheet = score("--format", "csv", "--per-item", tmp_path / "items.csv").out
    for text in (sheet, (tmp_path / "items.csv").read_text()):
        assert {row["system"] for row in csv.DictReader(io.StringIO(text))} == {"ours", f"'{ODD_NAME}"}


def test_per_item_scores_average_to_the_score(score, tmp_path):
    assert score("-o", tmp_path / "all.json", "--per-item", tmp_path / "items.jsonl").out == ""
    whole = json.loads((tmp_path / "all.json").read_text())["systems"][0]["scores"]["cider"]["value"]
    ours = {
        row["item"]: row["cider"] for row in read_rows(tmp_path / "items.jsonl") if row["system"] == "ours"
    }
    assert list(ours) == ["11", "22", "21"] and sum(ours.values()) / 3 == pytest.approx(whole)


def test_the_report_puts_the_worst_and_best_first_with_their_photos(score, tmp_path):
    page = score("--protocol", "sequence", "--format", "html", "--per-item", tmp_path / "items.jsonl").out
    ranked = [
        row["item"] for row in sorted(read_rows(tmp_path / "items.jsonl")[:4], key=lambda r: r["cider"])
    ]
    assert re.findall(r"<h3>Item (\w+)", page) == [*ranked[:2], *ranked[:1:-1]]
    assert page.count("data:image/jpeg") == 5 and page.count("data:image/svg") == 12
    assert "We saw a heron. It rained, and we rowed home." in page and "http" not in page.replace(
        "http-equiv", ""
    )


def test_a_narrow_terminal_gets_a_block_for_each_system(score, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert len(re.findall("^CIDEr ", score().out, re.MULTILINE)) == 2


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--metrics", "blue", ["'blue'", "bleu-4"]),
        ("--protocol", "story", ["album, sequence"]),
        ("--idf", "coco", ["split, evaluated"]),
        ("--format", "pdf", ["latex"]),
        ("--split", "val", ["'val'"]),
        ("--model", "gpt2", ["METRIC=NAME"]),
        ("--model", "cider=gpt2", ["'cider'", "perplexity"]),
        ("--model", "perplexity=gpt2", ["--metrics"]),
        ("--resamples", "0", ["1 to 100,000"]),
    ],
)
def test_a_mistake_is_one_line(score, option, value, words):
    assert score(option, value).refused(*words)


@pytest.mark.parametrize("option", ["-o", "--per-item"])
def test_an_input_is_never_overwritten(score, tmp_path, option):
    assert score(option, tmp_path / "ours.json").refused("ours.json")
    assert (tmp_path / "ours.json").read_text() == scoring.challenge(TOLD)


@pytest.mark.parametrize("option", ["-o", "--per-item"])
def test_a_photo_is_never_overwritten(score, tmp_path, option):
    (photo := tmp_path / "a.jpg").write_bytes(b"pixels")
    assert score(option, photo).refused("a.jpg", "photo")
    assert photo.read_bytes() == b"pixels"


def test_the_default_metrics_need_no_torch_and_no_java(vist, tmp_path):
    code = (
        "import sys; from taleframe.cli import main\n"
        "assert main(['score', sys.argv[1], '--data', sys.argv[2], '--baselines']) == 0\n"
        "assert not {'torch', 'transformers', 'matplotlib', 'taleframe.metrics.java'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, saved(tmp_path / "a", scoring.table(TOLD)), vist], check=True)


def test_the_references_are_never_overwritten(score, vist):
    assert score("-o", vist / "sis" / "test.story-in-sequence.json").refused("data set")
    assert score().status == 0
