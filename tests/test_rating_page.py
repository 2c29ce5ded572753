"""The rating page in Chromium."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from support.data import write_rows
from support.studies import SCALES, study
from support.web import LOCAL, listening, looks_right, tab_to

import taleframe
from taleframe.study.folder import Study
from taleframe.web import rating

MARKUP = "<img src=x onerror=boom()>"


@contextmanager
def serving(folder, port=0, patience=1800):
    with rating.opened(folder, LOCAL, patience) as app, listening(app, port) as address:
        yield address


def headed(page, text):
    expect(page.get_by_role("heading")).to_have_text(text)


def press(page, name):
    page.get_by_role("button", name=name).click()


def rate(page, score=4):
    for scale in SCALES:
        page.locator(f"input[name={scale}][value='{score}']").check()
    page.get_by_role("button", name="Next").dblclick()


@pytest.mark.parametrize("phone", [False, True])
def test_from_consent_to_the_completion_code(visit, tmp_path, phone):
    row = {"id": "p", "photos": ["photos/0-0.jpg"] * 5, "text": MARKUP, "note": MARKUP}
    folder = study(tmp_path, per_rater=3, code="C0DE", practice=write_rows(tmp_path / "p.jsonl", [row]))
    with serving(folder) as address:
        page = visit(f"{address}/?PROLIFIC_PID=5f3a&STUDY_ID=s&SESSION_ID=x", phone)
        headed(page, "Rate stories about photos")
        looks_right(page, "consent")
        press(page, "I agree")
        headed(page, "How to rate")
        looks_right(page, "instructions")
        press(page, "Begin")
        expect(page.locator("#note")).to_have_text(MARKUP)
        page.locator("input[name=grounding][value='2']").check()
        press(page, "Next")
        expect(page.get_by_role("alert")).to_have_text(
            "Please rate Coherence, Interestingness, Informativeness."
        )
        looks_right(page, "unrated")
        rate(page)
        for number in (1, 2, 3):
            headed(page, f"Story {number} of 3")
            page.reload()
            headed(page, f"Story {number} of 3")
            rate(page, number)
        expect(page.locator("#code")).to_have_text("C0DE")
        assert page.get_by_role("link").get_attribute("href").endswith("complete?cc=C0DE")
        looks_right(page, "finished")
        page.goto(f"{address}/progress?token={Study.open(folder).token}")
        expect(page.get_by_role("row").last).to_contain_text("5f3as xfinished3 of 3")
        looks_right(page, "progress")
    assert sorted(
        mean.value for mean in taleframe.report_study(folder).scales["coherence"].means.values()
    ) == [1, 2, 3]


def test_by_keyboard_alone_and_through_a_restart(visit, tmp_path):
    def answer():
        for digit in "1234":
            page.keyboard.press("Tab")
            while not page.evaluate("document.activeElement.type === 'radio'"):
                page.keyboard.press("Tab")
            page.keyboard.press(digit)
        tab_to(page, "Next")
        page.keyboard.press("Enter")

    with serving(folder := study(tmp_path, sequences=9, per_rater=3)) as address:
        page = visit(address)
        for heading, button in (
            ("Rate stories about photos", "I agree to take part"),
            ("How to rate", "Begin"),
        ):
            headed(page, heading)
            tab_to(page, button)
            page.keyboard.press("Enter")
        headed(page, "Story 1 of 3")
    answer()
    expect(page.get_by_role("alert")).to_contain_text("connection is lost")
    looks_right(page, "offline")
    with serving(folder, port=int(address.rpartition(":")[2])):
        headed(page, "Story 2 of 3")
    report = taleframe.report_study(folder)
    assert [mean.value for scale in report.scales.values() for mean in scale.means.values()] == [1, 2, 3, 4]


def test_declining_a_full_study_and_a_lost_place(visit, tmp_path):
    folder = study(tmp_path, sequences=3, ratings=1)
    with serving(folder) as address:
        page = visit(address, phone=True)
        press(page, "I do not agree")
        headed(page, "You are not taking part")
        for participant in "abc":
            page.request.post(f"{address}/api/visit", data={"participant": participant, "consent": True})
        page.reload()
        headed(page, "This study is full")
        looks_right(page, "full")
    with serving(folder, patience=0) as address:
        page.goto(address)
        press(page, "I agree")
        headed(page, "How to rate")
        page.goto(f"{address}/?participant=a")
        headed(page, "Your place has gone to someone else")
        looks_right(page, "replaced")
