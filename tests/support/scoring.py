import json
import stat
import sys

from support.data import annotations, vist

# By story id: album, first photo, passages. 11 and 21 are the ids of an album and of a story.
HUMAN = {
    "9": ("11", 100, "we rowed out . a heron flew by . it rained . we got wet . we rowed home ."),
    "10": ("11", 100, "the lake was calm . we saw a heron . rain fell . [male] got wet . we left ."),
    "11": ("11", 200, "we hired a boat . it leaked . we bailed . we sank . we swam home ."),
    "20": ("22", 300, "i baked a cake . friends came . we sang . i did n't eat . they left late ."),
    "21": ("22", 300, "it was my party . the cake was big . we danced . we sang . i slept ."),
    "30": ("21", 400, "they climbed a hill . sheep stared . they ate . fog came . they went down ."),
}
TOLD = {  # by each sequence's lowest story id
    "9": "we saw a heron . it rained , and we rowed home .",
    "11": "the boat leaked . we swam .",
    "20": "i baked a big cake . we did n't dance .",
    "30": "they climbed a hill . fog came down .",
}


def small_vist(folder, photos=()):
    rows = [
        row
        for story, (album, first, text) in HUMAN.items()
        for row in annotations(story, first, [f"{s.strip()} ." for s in text.split(".")[:-1]], album)
    ]
    return vist(folder, rows, photos=photos)


def photo_ids(story):
    return [str(HUMAN[story][1] + at) for at in range(5)]


def by_story(told):
    return json.dumps(told)


def by_album(told):
    return json.dumps({HUMAN[story][0]: [text] for story, text in reversed(told.items())}, indent=1)


def table(told):
    return "".join(f"{HUMAN[story][0]}\t {text}\n" for story, text in told.items())


def challenge(told):
    entries = [{"photo_sequence": photo_ids(s), "story_text_normalized": text} for s, text in told.items()]
    return json.dumps({"team_name": "t", "output_stories": entries[::-1]})


def rows(told):
    listed = [
        {"id": f"row-{s}", "photos": [f"elsewhere/{n}.png" for n in photo_ids(s)], "text": text}
        for s, text in told.items()
    ]
    return "".join(json.dumps(row) + "\n" for row in listed)


def saved(path, text):
    path.write_bytes(text.encode())
    return path


def values(scores, system=0):
    return {name: score.value for name, score in scores.systems[system].scores.items()}


def fake_java(folder, monkeypatch, program):
    """Make this Python program the only `java` on the PATH."""
    (folder / "bin").mkdir()
    script = saved(folder / "java.py", f"import json, os, sys, time\n{program}\n")
    java = saved(folder / "bin" / "java", f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@"\n')
    java.chmod(java.stat().st_mode | stat.S_IXUSR)
    monkeypatch.setenv("PATH", str(folder / "bin"))
