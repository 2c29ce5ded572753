import pytest
from PIL import Image, ImageFilter
from support.pictures import TAGS, album, cut, exif, save, scene

from taleframe import TaleframeError, tell
from taleframe.album import gather as gathering
from taleframe.album.gather import gather


def paths(*sources, **options):
    return [photo.path for photo in gather(sources, **options)]


def names(*sources, **options):
    return [path.name for path in paths(*sources, **options)]


def shoot(folder, times):
    for n, (name, time) in enumerate(times.items()):
        save(folder / name, scene(n), exif=time if isinstance(time, Image.Exif) else exif(time))


def test_only_photos_are_found_and_nothing_is_said_of_the_rest(tmp_path, caplog):
    folder = tmp_path / "Été [2024]"
    for name in ("IMG_1.JPG", "IMG_2.HEIC", "later/IMG_3.Png", "__MACOSX/IMG_1.JPG", ".thumbnails/a.jpg"):
        save(folder / name)
    for name in ("._IMG_1.JPG", ".DS_Store", "IMG_1.MOV", "IMG_1.AAE", "Thumbs.db"):
        (folder / name).write_bytes(b"\0\5\26\7")
    assert names(folder) == ["IMG_1.JPG", "IMG_2.HEIC", "IMG_3.Png"]
    assert not [record for record in caplog.records if record.levelname != "INFO"]


@pytest.mark.parametrize("keep", [0.5, 0])
def test_a_broken_photo_is_skipped_in_a_folder_and_an_error_when_named(tmp_path, caplog, keep):
    photos = album(tmp_path, 3)
    cut(photos[1], keep)
    assert names(tmp_path) == ["IMG_1.jpg", "IMG_3.jpg"]
    assert ["IMG_2.jpg" in r.message for r in caplog.records if r.levelname == "WARNING"] == [True]
    with pytest.raises(TaleframeError, match=r"IMG_2\.jpg"):
        gather(photos)


def test_names_are_in_natural_order(tmp_path, caplog):
    shoot(tmp_path, {"IMG_10.jpg": None, "img_3.jpg": None, "IMG_2.jpg": None})
    assert names(tmp_path) == ["IMG_2.jpg", "img_3.jpg", "IMG_10.jpg"]
    assert "Ordered by name" in caplog.text


def test_capture_time_comes_before_the_name_unless_asked(tmp_path, caplog):
    shoot(tmp_path, {"IMG_9999.jpg": "2024:05:01 10:00:00", "IMG_0001.heic": "2024:05:01 10:05:00"})
    assert names(tmp_path) == ["IMG_9999.jpg", "IMG_0001.heic"]
    assert "Ordered by capture time" in caplog.text
    assert names(tmp_path, order="name") == ["IMG_0001.heic", "IMG_9999.jpg"]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (exif("2024:05:01 10:00:00", fraction="090"), exif("2024:05:01 10:00:00", fraction="1")),
        (exif("2024:05:01 12:00:00", offset="+09:00"), exif("2024:05:01 08:00:00", offset="-04:00")),
        (exif("2024:05:01 12:00:00"), exif("2024:05:01 13:00:00", offset="+09:00")),
    ],
    ids=["a burst", "two zones", "a camera with no zone beside a phone"],
)
def test_fractions_of_seconds_and_zones_count(tmp_path, earlier, later):
    shoot(tmp_path, {"b.jpg": earlier, "a.jpg": later})
    assert names(tmp_path) == ["b.jpg", "a.jpg"]


def test_the_time_of_editing_is_not_the_time_of_capture(tmp_path):
    edited = exif("2024:05:01 10:00:00")
    edited[TAGS.DateTime] = "2025:01:01 00:00:00"
    shoot(tmp_path, {"b.jpg": edited, "a.jpg": "2024:05:01 11:00:00"})
    assert names(tmp_path) == ["b.jpg", "a.jpg"]


@pytest.mark.parametrize("time", [None, "0000:00:00 00:00:00"])
def test_one_readable_photo_without_a_time_puts_all_in_name_order(tmp_path, caplog, time):
    shoot(tmp_path, {"b.jpg": "2024:05:01 10:00:00", "a.jpg": "2024:05:01 11:00:00", "c.png": time})
    assert names(tmp_path) == ["a.jpg", "b.jpg", "c.png"]
    assert "c.png has no capture time" in caplog.text
    cut(tmp_path / "c.png", 0.5)
    assert names(tmp_path) == ["b.jpg", "a.jpg"]


def test_named_files_keep_their_order_and_are_all_told(tmp_path):
    photos = album(tmp_path, 12)[::-1]
    assert paths(*photos) == photos
    assert paths(*photos, order="name") == photos[::-1]


@pytest.mark.parametrize(
    ("there", "asked", "told"),
    [(1, None, 1), (8, None, 8), (9, None, 5), (9, "all", 9), (9, 3, 3), (2, 5, 2)],
)
def test_how_many_are_told(tmp_path, there, asked, told):
    album(tmp_path, there)
    assert len(names(tmp_path, count=asked)) == told


@pytest.mark.parametrize("count", [0, "0", -1, "five", 2.5, 501])
def test_a_count_that_makes_no_sense_is_refused(tmp_path, count):
    album(tmp_path, 1)
    with pytest.raises(TaleframeError, match="from 1 to 500"):
        tell(tmp_path, photos=count)


def test_no_photos(tmp_path):
    with pytest.raises(TaleframeError, match="no readable photo"):
        gather([tmp_path])
    with pytest.raises(TaleframeError, match="no photo or folder"):
        gather([tmp_path / "typo"])


@pytest.mark.parametrize("count", [300, 3000])
def test_a_large_folder_gives_five_scenes_in_order_from_a_sample(tmp_path, caplog, monkeypatch, count):
    burst = count // 10
    for n in range(count):
        save(tmp_path / f"{n}.jpg", scene(n // burst, shake=n, size=(80, 60)))
    decoded = []
    decode = gathering.decode
    monkeypatch.setattr(gathering, "decode", lambda path, side: decoded.append(path) or decode(path, side))
    chosen = paths(tmp_path)
    scenes = [int(path.stem) // burst for path in chosen]
    assert len(scenes) == 5 and scenes == sorted(set(scenes))
    assert scenes[0] == 0 and scenes[-1] >= 8
    assert len(decoded) < 70
    assert ", ".join(path.name for path in chosen) in caplog.text


def test_short_moments_are_found_beside_a_long_burst(tmp_path):
    scenes = [0, 1, *[2] * 200, 3, 4]
    for n, seed in enumerate(scenes):
        save(tmp_path / f"{n}.jpg", scene(seed, shake=n))
    assert [scenes[int(path.stem)] for path in paths(tmp_path)] == [0, 1, 2, 3, 4]


def test_a_folder_of_near_duplicates_gives_fewer_and_says_so(tmp_path, caplog):
    for n in range(12):
        save(tmp_path / f"{n}.jpg", scene(n // 6, shake=n))
    assert len(gather([tmp_path])) == 2
    assert "the others look the same" in caplog.text


def test_the_sharp_frame_of_a_burst_is_chosen(tmp_path):
    for n in range(15):
        picture = scene(n // 3, shake=n)
        save(tmp_path / f"{n}.jpg", picture if n % 3 != 2 else picture.filter(ImageFilter.GaussianBlur(4)))
    assert [int(path.stem) % 3 != 2 for path in paths(tmp_path)] == [True] * 5
