"""The labelling page's main jobs, in a real browser."""

import csv
import os

import pytest
from labelling_page import labelling, true_class, without_class_folders
from playwright.sync_api import expect, sync_playwright
from test_report import CHROMIUM

import dn2a

FLAGS = "gpu quic background-networking component-update sync"
MARKUP = "<img id=injected src=x>猫"
pytestmark = pytest.mark.skipif(
    not (CHROMIUM or os.environ.get("DN2A_TEST_BROWSER")),
    reason="the labelling page's tests need Chromium on PATH",
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        flags = [f"--disable-{flag}" for flag in FLAGS.split()]
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def tab(browser):
    """Opens an address. No script may fail, and nothing may be fetched from elsewhere."""
    faults = []

    def opened(address):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        page.goto(address)
        expect(page.locator("#stage figure")).to_be_visible()
        return page

    with browser.new_context(viewport={"width": 1100, "height": 700}) as context:
        yield opened
    assert not faults


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def name_class(page, name):
    press(page, "c")
    page.keyboard.insert_text(name)
    press(page, "Enter")


def in_view(page):
    return page.locator("#stage figure").get_attribute("title")


def saved(page, text):
    expect(page.locator("#saved")).to_contain_text(text)


def test_from_nothing_to_a_model_by_keyboard(own_tree, run, tab, tmp_path):
    data, file = without_class_folders(own_tree), tmp_path / "labels.csv"
    with labelling(data, file, encoder=run, settings={"classifier": "propagate"}) as server:
        page = tab(server.address)
        for _ in range(6):
            name_class(page, true_class(in_view(page)))
        saved(page, "Saved")
        assert {row["domain"] for row in rows_of(file)} == {"ink", "night", "sand"}
        shown = in_view(page)
        expect(page.locator("#question .proposed")).to_contain_text(true_class(shown))
        press(page, "s")
        saved(page, "skipped")
        press(page, "z")
        expect(page.locator("#stage figure")).to_have_attribute("title", shown)
        press(page, "e")
        expect(page.locator("#zoom-alike figure")).to_have_count(6)
        assert shown.split("/")[0] not in page.inner_text("#zoom-alike")
        press(page, "Escape", "Enter")
        saved(page, f"1 image as {true_class(shown)}")
        assert len(rows_of(file)) == 7  # and none of the proposals

        press(page, "r")
        page.select_option("[name=label]", "dots")
        left = 24 - sum(row["label"] == "dots" for row in rows_of(file))
        expect(page.locator("#selected")).to_have_text(f"{left} images")
        press(page, "Shift+ArrowRight", "Shift+ArrowRight", "Enter")
        saved(page, "3 images as dots")
        expect(page.locator("#selected")).to_have_text(f"{left - 3} images")
        name_class(page, "across")  # a slip
        saved(page, "1 image as across")
        press(page, "d")
        expect(page.locator("#tile-0 .chips")).to_have_text("✓ acrossdots?")
        press(page, "Enter")
        saved(page, "1 image as dots")
        assert all(row["label"] == true_class(row["path"]) for row in rows_of(file))
        assert [row["dn2a_decision"] for row in rows_of(file)] == ["chosen"] * 7 + ["reviewed"] * 4

        press(page, "p", "m")
        expect(page.locator("#counts tr").last.locator("td").nth(1)).to_have_text("11")
        report = page.get_by_text("Open the report")
        expect(report).to_be_visible()
        assert b"dn2a report" in server.request(report.get_attribute("href"))[1]
        assert server.request("result/predictions.csv")[1].count(b"\n") == 73
    assert sum(dn2a.load(tmp_path / "labels-model").info["labels"].values()) == 11


def test_names_stay_text_and_trouble_is_shown(own_tree, run, tab, tmp_path):
    data, file = without_class_folders(own_tree), tmp_path / "labels.csv"
    (data / "ink").rename(data / MARKUP)
    (data / "sand" / f"{MARKUP}.png").write_text("no picture")
    with labelling(data, file, encoder=run) as server:
        page, other = tab(server.address), tab(server.address)
        name_class(page, MARKUP)
        name_class(page, "__proto__")
        expect(other.locator("#classes .grow > .name")).to_have_text([MARKUP, "__proto__"])
        other.locator("#classes .edit").last.click()
        other.fill("#new-name", MARKUP)
        other.get_by_role("button", name="Merge", exact=True).click()
        expect(page.locator("#classes .labelled")).to_have_text(["2"])
        page.reload()
        expect(page.locator("#classes .grow > .name")).to_have_text([MARKUP])
        for view in "pr":
            press(page, view)
        page.select_option("[name=state]", "unreadable")
        expect(page.locator("#tiles figure")).to_have_text(
            [f"Cannot be readunreadablesand · {MARKUP}.png"]
        )
        assert page.locator("#injected").count() == 0

        press(other, "n")
        shown, good = in_view(other), file.read_bytes()
        file.write_bytes(good + b'"open')
        press(other, "1")
        expect(other.locator("#banners")).to_contain_text("Not done")
        assert (in_view(other), file.read_bytes()) == (shown, good + b'"open')
        file.write_bytes(good)
        press(other, "1")
        expect(page.locator("#classes .labelled")).to_have_text(["3"])
        server.stop()
        expect(page.locator("#banners")).to_contain_text("The server is gone")
    assert [row["label"] for row in rows_of(file)] == [MARKUP] * 3
