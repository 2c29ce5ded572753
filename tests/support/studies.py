"""A data set and two systems' stories for a study."""

import json

import taleframe
from support.data import write_rows
from support.pictures import save, scene

SCALES = ("grounding", "coherence", "interestingness", "informativeness")


def material(folder, count=9):
    """The systems write in different forms. Only its verb shows whose story is whose."""
    rows = []
    for n in range(count):
        photos = [f"photos/{n}-{at}.jpg" for at in range(2)]
        for at, photo in enumerate(photos):
            save(folder / photo, scene(2 * n + at))
        told = [f"A man rowed to lake {n}.", "I didn't swim."]
        rows += [{"id": f"{n}", "photos": photos, "sentences": told}]
        rows += [{"id": f"{n}b", "photos": photos, "text": f"A man sailed{' far' * (n % 3)} to lake {n}."}]
    tokenised = {n: f"[ male ]  sailed to lake {n} . i did n't swim ." for n in range(count)}
    (folder / "zephyr.json").write_text(json.dumps(tokenised))
    (folder / "quokka.tsv").write_text(
        "".join(f"{n}\tA MAN walked to Lake {n}. I didn’t swim.\n" for n in range(count)), "utf-8"
    )
    return write_rows(folder / "data.jsonl", rows), [folder / "zephyr.json", folder / "quokka.tsv", "human"]


def study(folder, **changes):
    """Six sequences and three systems, each story rated twice: six raters of six stories."""
    data, systems = material(folder)
    taleframe.create_study(
        systems, data=data, out=folder / "study", **{"sequences": 6, "ratings": 2} | changes
    )
    return folder / "study"
