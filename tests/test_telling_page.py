"""The storytelling page in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.pictures import album, cut, exif, save, scene
from support.web import LOCAL, hold_when, listening, looks_right, tab_to

from taleframe.web import telling

MARKUP = "<img src=x onerror=boom()> & {{ x }}"


@pytest.fixture(scope="module")
def address(model):
    with telling.opened({model.name: model}, LOCAL, "") as app, listening(app) as found:
        yield found


@pytest.fixture
def photos(tmp_path):
    """Taken in the order c, b, a."""
    names = enumerate(["c.jpg", "b.heic", "a.jpg"])
    return [save(tmp_path / name, scene(n), exif=exif(f"2024:05:0{n + 1} 10:00:00")) for n, name in names][
        ::-1
    ]


@pytest.fixture
def held(monkeypatch):
    """Holds a story in its second passage until it is set."""
    go_on = hold_when(monkeypatch, lambda passages: any(passages[1:]))
    yield go_on
    go_on.set()


def ready(visit, address, phone=False):
    page = visit(address, phone)
    expect(page.locator("#files")).to_have_attribute("accept", re.compile("heic"))
    return page


def order(page):
    return "".join(image.get_attribute("title")[0] for image in page.locator("#cards img").all())


def passages(page):
    return [box.input_value() for box in page.locator("#cards textarea").all()]


def says(page, words):
    expect(page.get_by_role("status")).to_contain_text(words)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def after(page, action):
    """The passages, once the story that this begins has been told."""
    with page.expect_response(lambda answer: answer.request.method == "GET" and "/stories/" in answer.url):
        action()
    expect(page.locator("#downloads")).to_be_visible()
    return passages(page)


def drag(page, phone, start, end):
    boxes = (page.locator(part).nth(at).bounding_box() for part, at in ((".grip", start), (".plate", end)))
    first, last = ({"x": box["x"] + 20, "y": box["y"] + 20} for box in boxes)
    if phone:
        finger = page.context.new_cdp_session(page)
        for kind, points in (("touchStart", [first]), ("touchMove", [last]), ("touchEnd", [])):
            finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    else:
        page.mouse.move(**first)
        page.mouse.down()
        page.mouse.move(**last, steps=4)
        page.mouse.up()


@pytest.mark.parametrize("phone", [False, True])
def test_from_photos_to_an_edited_download(visit, address, photos, phone):
    page = ready(visit, address, phone)
    looks_right(page, "empty")
    page.set_input_files("#files", photos)
    says(page, "Ordered by capture time")
    assert order(page) == "cba"
    drag(page, phone, 0, 1)
    expect(page.get_by_alt_text("Photo 1: b.heic")).to_be_visible()
    page.get_by_label("Title").fill(MARKUP)
    page.get_by_label("Voice").select_option("i")
    first = after(page, lambda: press(page, "Tell the story"))

    second = after(page, lambda: press(page, "Another passage 2"))
    assert second[0] == first[0] and second[1] != first[1]
    page.get_by_label("Passage 1", exact=True).fill(MARKUP)
    looks_right(page, "edited")
    third = after(page, lambda: press(page, "Carry on from passage 1"))
    assert third[0] == MARKUP and all(third)

    page.reload()
    expect(page.get_by_label("Title")).to_have_value(MARKUP)
    assert (order(page), passages(page)) == ("bca", third)
    saved = {}
    for name in ("Download the page", "Markdown", "JSON"):
        with page.expect_download() as download:
            press(page, name)
        saved[name] = download.value.path().read_text("utf-8")
    row = json.loads(saved.pop("JSON"))
    assert (row["photos"], row["sentences"], row["voice"]) == (["b.heic", "c.jpg", "a.jpg"], third, "i")
    assert all("&lt;img src=x" in text for text in saved.values())
    press(page, "Undo")
    assert passages(page) == [MARKUP, *second[1:]]
    press(page, "Undo")
    assert passages(page) == second
    assert after(page, lambda: press(page, "Tell it again"))[0] != second[0]


def test_a_second_tab_shares_the_story(visit, address, photos):
    page = ready(visit, address)
    (other := page.context.new_page()).goto(address)
    page.set_input_files("#files", photos)
    story = after(page, lambda: press(page, "Tell the story"))
    expect(other.locator("#downloads")).to_be_visible()
    other.get_by_label("Title").fill("Ours")
    expect(page.get_by_label("Title")).to_have_value("Ours")
    assert passages(page) == passages(other) == story


def test_by_keyboard_alone(visit, address, photos):
    page = ready(visit, address)
    keys = page.keyboard

    def activate(name):
        tab_to(page, name)
        keys.press("Enter")

    with page.expect_file_chooser() as chooser:
        activate("Add photos")
    chooser.value.set_files(photos)
    says(page, "Ordered by")
    activate("Move photo 1 later")
    keys.press("Enter")  # the focus has moved with the photo
    assert order(page) == "bac"
    activate("Remove photo 2")
    assert order(page) == "bc"
    after(page, lambda: activate("Tell the story"))
    tab_to(page, "Passage 1")
    keys.press("ControlOrMeta+a")
    keys.type("We set off.")
    assert after(page, lambda: keys.press("Enter"))[0] == "We set off."
    with page.expect_download() as download:
        activate("Markdown")
    assert "We set off." in download.value.path().read_text("utf-8")


def test_words_appear_as_they_are_written_through_a_reload_and_can_be_cancelled(visit, address, photos, held):
    page = ready(visit, address)
    page.set_input_files("#files", photos)
    press(page, "Tell the story")
    says(page, "Writing passage 2 of 3")
    page.reload()
    expect(page.get_by_label("Passage 2", exact=True)).not_to_have_value("")
    looks_right(page, "writing")
    page.context.set_offline(True)
    says(page, "Trying again")
    page.context.set_offline(False)
    says(page, "Writing passage 2 of 3")
    with page.expect_response(lambda answer: answer.request.method == "DELETE"):
        press(page, "Cancel")
    held.set()
    says(page, "Cancelled")
    opening, *rest = passages(page)
    assert opening and rest == ["", ""]
    assert after(page, lambda: press(page, "Tell the rest"))[0] == opening


@pytest.mark.parametrize("how", ["picked", "dropped"])
def test_a_folder_gives_five_of_its_photos_and_names_a_broken_one(visit, address, tmp_path, how):
    cut(album(tmp_path, 12)[3], 0.5)
    for name in ("._IMG_1.jpg", ".DS_Store", "IMG_1.MOV"):
        (tmp_path / name).write_text("not a photo")
    page = ready(visit, address)
    if how == "picked":
        page.set_input_files("#folder", tmp_path)
    else:
        mouse = page.context.new_cdp_session(page)
        data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            mouse.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})
    says(page, "Chose 5 of 11 photos. Ordered by name")
    expect(page.get_by_role("alert")).to_have_text("Cannot read IMG_4.jpg: the file is cut short.")
    looks_right(page, "chosen")
    page.locator("#count").select_option("11")
    expect(page.get_by_alt_text("Photo 11: IMG_12.jpg")).to_be_visible()


def test_errors_are_shown_and_cost_no_passage(visit, address, photos, tmp_path):
    page = ready(visit, address, phone=True)
    (tmp_path / "notes.txt").write_text("no photo")
    page.set_input_files("#files", tmp_path / "notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("no photo among")
    looks_right(page, "no-photo")
    page.set_input_files("#files", photos[:2])
    story = after(page, lambda: press(page, "Tell the story"))
    lost = page.locator("#cards img").first.get_attribute("src").rpartition("/")[2]
    page.request.post(f"{address}/api/forget", data={"photos": [lost]})
    press(page, "Tell it again")
    expect(page.get_by_role("alert")).to_contain_text("no longer on the server")
    looks_right(page, "lost")
    page.set_input_files("#files", photos[1])
    says(page, "The photos are back")
    page.context.set_offline(True)
    press(page, "Another passage 1")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    assert passages(page) == story
