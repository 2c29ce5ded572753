"""Language topics, candidates, visual topics and the `topics` command."""

import csv
import io
import json
import sqlite3
from contextlib import closing

import platformdirs
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.data import write_rows
from support.pictures import SAMPLES, album

import taleframe
from taleframe import Story, TaleframeError
from taleframe.topics import candidates
from taleframe.topics.candidates import read_candidates
from taleframe.topics.rake import language_topic, phrases
from taleframe.topics.visual import TopicSimilarity

WEDDING = ["it was their wedding day .", "the wedding was in a tiny stone chapel .", "the day ended ."]


@pytest.mark.parametrize(
    ("passages", "topic"),
    [
        # wedding 3/2 and day 4/2 make 3.5; day and ended 2/1 make 4.
        (WEDDING, "day ended"),
        (WEDDING[:2], "wedding day"),
        (["red boats and blue sails ."], "red boats"),  # a tie
        (["red boats , boats and blue sails ."], "blue sails"),  # boats is 3/2
        (["[male] swam to location and did n't sink ."], "swam"),
        (["we saw boats", "sails flapped"], "saw boats"),  # a passage's end is a break
        (["it was , and so on the"], ""),
        ([], ""),
    ],
)
def test_rake_by_hand(passages, topic):
    assert language_topic(passages) == topic


def test_without_a_limit_the_longest_phrase_wins():
    assert language_topic(WEDDING, longest=9) == "tiny stone chapel"


@given(st.lists(st.lists(st.sampled_from("we red boat lake , [male] n't".split())).map(" ".join)))
def test_a_topic_is_one_of_the_story_s_short_phrases(passages):
    short = [" ".join(each) for passage in passages for each in phrases(passage) if len(each) <= 2]
    assert language_topic(passages) in (short or [""])


@pytest.mark.parametrize(
    "text",
    [
        "a wedding\nthe beach\nhiking\n",
        "\ufeffA Wedding\r\n\r\n  the  beach \r\nHIKING\r\nhiking",
        "a wedding, the beach; hiking",
        "# mine\n- a wedding\n- the beach\n3. hiking\n",
        'My topics,\n,\nTopic,Note\n"a wedding",often\nthe beach,\nhiking,rare\n,see above',
        "Topics:\na wedding, the beach, hiking",
        "id\ttopic\n1\ta wedding\n\tthe beach\n3\thiking",
        "Name;Count\na wedding;12\nthe beach;3\nhiking;1",
    ],
)
def test_a_list_of_candidates_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "mine.txt").write_bytes(text.encode())
    assert read_candidates(str(tmp_path / "mine.txt")).topics == ("a wedding", "the beach", "hiking")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "\n# none\n", "lists no topic"),
        ("a.txt", "word " * 30, "100 characters"),
        ("a.txt", "a\nb\nc\nd", "limit of 3"),
        ("a.json", '{"1.jpg": [1]}', "not a list"),
    ],
)
def test_bad_candidates_are_refused(tmp_path, monkeypatch, name, text, cause):
    monkeypatch.setattr(candidates, "MAX_CANDIDATES", 3)
    (tmp_path / name).write_text(text)
    with pytest.raises(TaleframeError, match=cause):
        read_candidates(str(tmp_path / name))


def test_a_topic_may_hold_a_quoted_comma_or_look_like_a_header(tmp_path):
    (tmp_path / "mine.csv").write_text('"Washington, DC"\ntag\nhiking')
    assert read_candidates(str(tmp_path / "mine.csv")).topics == ("washington, dc", "tag", "hiking")


def test_photos_of_one_name_keep_their_own_tags(tmp_path):
    (tmp_path / "tags.json").write_text(json.dumps({"a/1.jpg": "beach", "B\\1.jpg": "funeral", "1": "other"}))
    story = Story(id="s", photos=tuple(tmp_path / folder / "1.jpg" for folder in "abc"))
    assert read_candidates(str(tmp_path / "tags.json")).of(story) == ["beach", "funeral", "other"]


def test_frequent_candidates_are_content_words_by_count():
    stories = [Story(id="a", photos=(), sentences=("[male] saw the lake.", "The lake was in location."))]
    assert read_candidates("Frequent", stories).topics == ("lake", "saw")


def test_the_visual_topic_is_closest_on_average_and_not_to_any_one_photo():
    photos = torch.tensor([[1.0, 0], [0, 1]])
    between = [0.6, 0.8]
    found = TopicSimilarity(torch.tensor([[1.0, 0], between]))(photos, torch.tensor([False, False]))
    assert found.tolist() == pytest.approx([0.5, 0.7])


@pytest.fixture
def topics(command, frozen):
    return lambda *arguments: command("topics", "--encoder", frozen / "siglip", *arguments)


def test_an_album_gets_the_user_s_topics_and_leaves_no_photo_in_the_cache(topics, tmp_path):
    def cached():
        keys = set()
        for file in (platformdirs.user_cache_path("taleframe") / "features").glob("*.sqlite"):
            with closing(sqlite3.connect(file)) as db:
                keys |= set(db.execute("SELECT key FROM features WHERE key LIKE 'photo%'"))
        return keys

    album(tmp_path / "trip", 2, first_seed=900)
    (tmp_path / "mine.txt").write_text("lake\ncake\n")
    before = cached()
    result = topics(tmp_path / "trip", "--candidates", tmp_path / "mine.txt")
    assert result.out.splitlines()[1] in ("trip   lake, cake", "trip   cake, lake")
    assert cached() == before


def test_a_data_set_gets_both_topics_and_captions_only_when_asked(topics, captioned):
    plain, standing_in = (
        topics("--data", captioned, "--format", "json", *more) for more in ([], ["--captions"])
    )
    rows = [json.loads(line) for line in plain.out.splitlines()]
    assert [len(row["visual"]) for row in rows] == [3, *[0] * 8, 3, 3]
    assert rows[0]["language"] == "rowed across" and "8 of 11" in plain.err
    assert all(json.loads(line)["visual"] for line in standing_in.out.splitlines())


def test_with_tags_only_an_album_s_own_compete(frozen, data, tmp_path):
    (tmp_path / "tags.json").write_text(
        json.dumps({"0-0.JPG": ["Lake"], "0-2": "boat, lake", "1-1": ["cake"]})
    )
    found = taleframe.find_topics(data=data, candidates=tmp_path / "tags.json", encoder=frozen / "siglip")
    assert [set(each.visual) for each in found[:3]] == [{"lake", "boat"}, {"cake"}, set()]


def test_ids_stories_and_topics_stay_text(topics, tmp_path):
    (photo,) = album(tmp_path, 1)
    mine = tmp_path / "mine.txt"
    mine.write_text("=1+<b>")
    data = write_rows(
        tmp_path / "d.jsonl", [{"id": "@<i>", "photos": [photo.name], "text": "A <u>red boat."}]
    )
    for suffix in ("csv", "html"):
        assert topics("--data", data, "--candidates", mine, "-o", tmp_path / f"out.{suffix}").status == 0
    assert list(csv.reader(io.StringIO((tmp_path / "out.csv").read_text())))[1][:2] == ["'@<i>", "'=1+<b>"]
    page = (tmp_path / "out.html").read_text()
    assert "data:image/jpeg" in page and "=1+&lt;b&gt;" in page
    assert not any(tag in page for tag in ("<b>", "<i>", "<u>"))


def test_a_mistake_is_one_line(topics, data):
    folder = data.parent / "photos"
    assert topics().refused("either")
    assert topics(folder, "--data", data).refused("either")
    assert topics(folder, "--split", "val").refused("--split")
    assert topics(folder, "--candidates", "frequent").refused("need stories")
    assert topics(folder, "--candidates", "absent.txt").refused("absent.txt")
    assert topics(folder, "--top", "0").refused("--top")
    assert topics("--data", data, "-o", data).refused("data set itself")


def test_the_score_report_shows_each_story_s_topics(data):
    told = Story(
        id="x", photos=taleframe.find_topics(data=data, top=0)[0].photos, text="A red boat.", topic="<A>"
    )
    page = taleframe.export(taleframe.score([told], data=data, subset=True), format="html")
    assert '"topic">&lt;A&gt;<' in page and '"topic">red boat<' in page


@pytest.mark.real
def test_siglip_finds_the_topic_of_real_photos():
    cat = sorted(SAMPLES.glob("*.jpg"))[1]
    assert any("cat" in topic or "pet" in topic for topic in taleframe.find_topics(cat, top=1)[0].visual)
