import json

from support.pictures import save, scene

STORIES = [
    ["We rowed across the lake at dawn.", "A heron watched us from the reeds.", "Then we rowed home."],
    ["I baked a cake for the party.", "My friends lit the candles.", "At last I washed the plates."],
    ["They climbed the hill behind the farm.", "Sheep stood in the path.", "They ate at the top."],
    ["We took the train to the coast.", "Gulls followed us along the pier.", "We left after sunset."],
    ["I walked through the market.", "One stall sold nothing but plums.", "I carried a bag home."],
    ["They pitched a tent in the forest.", "Rain drummed on it all night.", "The morning was clear."],
]
FIVE = ["we met dr . smith . wow !", "[male] sang .", "we saw location .", "it rained .", "we left ."]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def stories_file(folder):
    """Four stories to train on, one to validate and one to test, with photos."""
    rows = []
    for n, (sentences, split) in enumerate(zip(STORIES, ["train"] * 4 + ["val", "test"], strict=True)):
        photos = [f"photos/{n}-{at}.jpg" for at in range(len(sentences))]
        for at, photo in enumerate(photos):
            save(folder / photo, scene(10 * n + at))
        rows.append({"id": f"s{n}", "split": split, "photos": photos, "sentences": sentences})
    return write_rows(folder / "stories.jsonl", rows)


def captioned_file(folder, validation=3):
    """Captions for all; photos for one train story, and for the two test stories."""
    rows = []
    for n, split in enumerate(["train"] * 6 + ["val"] * validation + ["test"] * 2):
        sentences = STORIES[n % 6]
        photos = [f"photos/{n}-{at}.jpg" for at in range(3)]
        for at, photo in enumerate(photos if n == 0 or split == "test" else []):
            save(folder / photo, scene(10 * n + at))
        shown = [[" ".join(sentence.split()[-3:])] for sentence in sentences]
        rows.append(
            {"id": f"s{n}", "split": split, "photos": photos, "sentences": sentences, "captions": shown}
        )
    return write_rows(folder / "stories.jsonl", rows)


def annotations(story, first_photo, texts=FIVE, album="a1", **fields):
    ids = {"story_id": story, "album_id": album, **fields}
    return [
        [{**ids, "photo_flickr_id": first_photo + at, "worker_arranged_photo_order": at, "text": text}]
        for at, text in enumerate(texts)
    ]


def captions(photos):
    return [[{"photo_flickr_id": str(n), "photo_order_in_story": 0, "text": f"view {n} ."}] for n in photos]


def vist(folder, stories, *, split="test", described=None, albums=(), photos=()):
    for name, records in (
        ("sis/{}.story-in-sequence", stories),
        ("dii/{}.description-in-isolation", described),
    ):
        if records is not None:
            path = folder / f"{name.format(split)}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"annotations": records, "albums": list(albums)}))
    for n in photos:
        save(folder / "images" / split / f"{n}.jpg", scene(n))
    return folder
