"""Released stories get the scores that were recorded for them."""

import csv
import json
import shutil

import numpy as np
import pytest
from support.scoring import values

from taleframe import corpus, score

METEOR = ["meteor"] if shutil.which("java") else []


def arel(real_data, shape, metrics, **options):
    file = real_data / "outputs" / f"arel.{shape}"
    data = real_data / "vist"
    return score(file, data=data, subset=True, idf="evaluated", metrics=metrics, resamples=1, **options)


def test_every_album_of_arel(real_data):
    found = arel(real_data, "by-album.json", ["bleu", "rouge-l", "cider", *METEOR])
    recorded = json.loads((real_data / "expected" / "arel.album-scores.json").read_text())
    recorded = {key.lower().replace("_hter", "").replace("_", "-"): each for key, each in recorded.items()}
    for name, ours in found.systems[0].scores.items():
        theirs = recorded[name]
        assert ours.value == pytest.approx(100 * theirs.get("corpus", theirs.get("corpus_pooled")))
        assert ours.items == pytest.approx({album: 100 * value for album, value in theirs["items"].items()})


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ("by-album.tsv", {}, [63.82, 13.81, 29.95, 9.54]),
        ("by-album.json", {"punctuation": False}, [59.30, 10.89, 24.82, 9.13]),
        (
            "challenge.json",
            {"protocol": "sequence"},
            [46.64, 8.06, 26.56, 10.60, *([31.72] if METEOR else [])],
        ),
    ],
)
def test_the_protocols_of_published_tables(real_data, shape, options, expected):
    metrics = ["bleu-1", "bleu-4", "rouge-l", "cider", "meteor"][: len(expected)]
    assert list(values(arel(real_data, shape, metrics, **options)).values()) == pytest.approx(
        expected, abs=0.005
    )


def test_human_repetition_and_non_redundancy(real_data):
    _, stories = corpus.read_split(real_data / "vist", "test")
    found = score([" ".join(story.anonymised) for story in stories], metrics="rep,rovist-nr", resamples=1)
    assert list(values(found).values())[:4] == pytest.approx([30.18, 5.05, 1.20, 0.41], abs=0.005)
    ours = dict(zip((story.id for story in stories), found["rovist-nr"].items.values(), strict=True))
    with (real_data / "expected" / "human.rovist-nr.csv").open() as file:
        errors = np.array(
            [abs(ours[r["story_id"]] / 100 - float(r["R_score"])) for r in csv.DictReader(file)]
        )
    assert (errors < 1e-9).sum() >= 4800 and errors.mean() < 1e-4
