"""The operator's page in a real browser."""

import shutil
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from station_scenes import FIND, Film, block, knowing_blocks

from benchmarks.rig import eventually
from edge_cl.station import Camera, Station
from edge_cl.station.web import Server

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")

PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}
MARKUP = '<img src=x onerror=alert(1)> & "é"'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tiny, path):
    """Opens the page of a running station, whose camera sees `site.things`."""

    def visit(device=None, **options):
        site = SimpleNamespace(things=[], station=Station(knowing_blocks(tiny, path), FIND))
        film, stop = Film(None), threading.Event()

        def pictures():
            while True:
                time.sleep(0.06)
                yield film.frame(*site.things).pixels

        running = threading.Thread(
            target=site.station.run, args=(stack.enter_context(Camera(pictures)), stop)
        )
        running.start()
        stack.callback(running.join)
        stack.callback(stop.set)
        url = stack.enter_context(Server(site.station, "0", **options)).url
        page = stack.enter_context(browser.new_context(**device or {})).new_page()
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda r: r.url.removeprefix("blob:").startswith(url) or faults.append(r.url)
        )
        page.goto(url)
        eventually(lambda: site.station.view.ready)
        return page, site

    faults = []
    with ExitStack() as stack:
        yield visit
    assert faults == []


def answering(page, text=None):
    page.once("dialog", lambda dialog: dialog.accept(text))
    return page


def test_teaching_editing_and_downloading(visit, path):
    page, site = visit()
    site.things = [(block("yellow"), 100, 100), (block("red"), 400, 300)]
    expect(page.locator(".box.known")).to_contain_text("red")
    page.click("#teach")
    expect(page.locator("#notice")).to_contain_text("name of the class")

    page.fill("#label", f"{MARKUP} ")
    size = page.locator("#view").bounding_box()
    page.click("#view", position={"x": size["width"] / 4, "y": size["height"] / 3})
    page.hover("#teach")
    page.mouse.down()
    expect(page.locator(".box.teaching")).to_have_count(1)
    expect(page.locator("#warnings")).to_contain_text("near-duplicates")
    page.mouse.up()
    expect(page.locator(".box.known", has_text=MARKUP)).to_have_count(1)
    expect(page.locator("#classes li").last).to_contain_text(MARKUP)
    expect(page.locator("#memory-left")).to_contain_text("97 more classes")
    assert page.locator("img[src=x]").count() == 0
    assert site.station.learner.labels == ["red", "blue", MARKUP]

    answering(page, "yellow").locator("#classes li").last.get_by_text("Rename").click()
    expect(page.locator(".box.known", has_text="yellow")).to_have_count(1)
    answering(page).locator("#classes li").first.get_by_text("Forget").click()
    expect(page.locator("#classes bdi")).to_have_text(["blue", "yellow"])
    page.click("#undo")
    expect(page.locator("#classes bdi")).to_have_text(["red", "blue", "yellow"])
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.path().read_bytes() == path.read_bytes()


def test_a_phone_corrects_a_doubt_and_draws_a_region(visit):
    saved = []
    page, site = visit(PHONE, save_layout=saved.append)
    site.station.learner.rename("blue", "W" * 64)
    site.things = [(block("yellow"), 100, 100)]
    expect(page.locator("#doubts img")).to_have_js_property("naturalWidth", 140)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#doubts").get_by_text("red", exact=True).tap()
    expect(page.locator("#classes li").first).to_contain_text("25 pictures")
    expect(page.locator("#doubts li")).to_have_count(0)

    page.get_by_text("Regions", exact=True).tap()
    expect(page.locator("#view.drawing")).to_be_in_viewport(ratio=0.99)
    view, touch = page.locator("#view").bounding_box(), page.context.new_cdp_session(page)
    answering(page, "__proto__")
    for kind, share in (
        ("touchStart", 0.75),
        ("touchMove", 0.5),
        ("touchMove", 0.25),
        ("touchEnd", 0),
    ):
        point = {"x": view["x"] + share * view["width"], "y": view["y"] + share * view["height"]}
        touch.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point] if share else []}
        )
    expect(page.locator(".box.region")).to_contain_text("__proto__")
    assert saved[-1].regions["__proto__"] == pytest.approx((0.25, 0.25, 0.75, 0.75), abs=0.01)


def test_a_token_opens_a_page_that_is_read_only(visit):
    page, _ = visit(token="0123456789abcdef", read_only=True)
    page.fill("#token", "wrong")
    page.press("#token", "Enter")
    expect(page.locator("#notice")).to_contain_text("not this station's token")
    assert page.get_attribute("#picture", "src") is None
    page.fill("#token", " 0123456789abcdef ")
    page.press("#token", "Enter")
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 640)
    expect(page.locator("#classes li")).to_have_count(2)
    expect(page.locator("button:visible")).to_have_text(["Download model"])
