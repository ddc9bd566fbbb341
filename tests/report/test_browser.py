"""The report in headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from boxseek.data.synthetic import write_shapes
from boxseek.report.page import write_report
from tests.report.runs import rename_classes, weak, write_run

CHROMIUM = shutil.which("chromium")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
MARKUP = ["<b>a&b</b>", '</script>"><i>c']
LONG_NAMES = [
    "Überlandleitungsisolatorenbefestigungsschraubensicherung",
    *(f"dotted brown long-eared mountain hare, variety {number}" for number in range(23)),
]
LOG = [
    {"kind": "evaluation", "updates": updates, "final": final, "triggered": final / 2}
    for updates, final in ((100, 0.052), (200, 0.124), (300, 0.317))
]
PHONE, LANDSCAPE, DESKTOP = (390, 664), (844, 340), (1280, 720)
on_the_weak_run = pytest.mark.parametrize("report", ["weak"], indirect=True)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def flawed_report(tmp_path_factory):
    data, run = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("run")
    write_shapes(data, train=6, val=12, size=128, classes=2)
    rename_classes(data, MARKUP)
    return write_report(run, write_run(run, data))


@pytest.fixture(scope="module")
def weak_report(tmp_path_factory):
    data, run = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("run")
    write_shapes(data, train=24, val=30, size=128, classes=len(LONG_NAMES))
    rename_classes(data, LONG_NAMES)
    for file in [*data.glob("*/val_*.*"), *data.glob("ImageSets/Main/val.txt")]:
        long = "a_field_camera_with_a_long_file_name_"
        if file.suffix != ".jpg":
            file.write_bytes(file.read_bytes().replace(b"val_", long.encode()))
        file.rename(file.with_name(file.name.replace("val_", long)))
    return write_report(run, write_run(run, data, weak, LOG))


@pytest.fixture
def report(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'flawed')}_report")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def page(browser, report):
    """Whatever a test does with it must log nothing and fetch nothing."""
    page = browser.new_page(offline=True, reduced_motion="reduce", has_touch=True)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.clock.install(time=0)
    page.goto(report.as_uri())
    page.clock.pause_at(3600)
    yield page
    page.close()
    assert complaints == []
    assert {url for url in requests if not url.startswith(("data:", "about:"))} == {report.as_uri()}


def shown(page, *names):
    return [page.locator(f"[data-show={name}]").inner_text() for name in names]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_the_mouse_steps_through_a_search(page):
    box = page.locator(".stage .agent")
    assert shown(page, "step", "action", "iou") == ["1 / 4", "right", "0.25"]
    start = box.bounding_box()["x"]
    press(page, "Step forward")
    press(page, "Step forward")
    assert shown(page, "step", "action", "iou") == ["3 / 4", "bigger", "0.67"]
    assert box.bounding_box()["x"] > start
    values = page.locator(".q td:last-child").all_inner_texts()
    assert values == ["-1.00"] * 4 + ["3.00"] + ["-1.00"] * 4
    press(page, "Step back")
    assert shown(page, "step") == ["2 / 4"]

    slider = page.get_by_role("slider")
    slider.click(position={"x": slider.bounding_box()["width"] - 2, "y": 8})
    assert shown(page, "action", "iou", "verdict") == ["trigger", "1.00", "Correct"]
    page.locator(".choices button").nth(1).click()
    assert shown(page, "step", "verdict") == ["1 / 4", "Duplicate"]
    thumbnail = page.locator(".thumbnails button").nth(2)
    thumbnail.click()
    assert shown(page, "file", "verdict") == [thumbnail.get_attribute("aria-label"), "Correct"]
    expect(page.locator(".stage .dim")).to_have_attribute("href", "#picture-2")


def test_playing_pauses_and_stops_at_the_end(page):
    press(page, "Play")
    page.clock.run_for(600)
    press(page, "Pause")
    page.clock.run_for(5000)
    assert shown(page, "step") == ["2 / 4"]
    page.keyboard.press("Space")  # on the focused button, where it must count once
    page.clock.run_for(5000)
    assert shown(page, "step") == ["4 / 4"]
    press(page, "Play")
    assert shown(page, "step") == ["1 / 4"]


def test_the_keyboard_reaches_and_works_the_player(page):
    page.locator("nav a").last.focus()
    page.keyboard.press("Tab")
    expect(page.locator(".player")).to_be_focused()
    steps = [("ArrowLeft", 1), ("ArrowRight", 2), ("End", 4), ("ArrowRight", 4), ("Home", 1)]
    for key, step in steps:
        page.keyboard.press(key)
        assert shown(page, "step") == [f"{step} / 4"]
    page.keyboard.press("Space")
    page.clock.run_for(5000)
    assert shown(page, "action") == ["trigger"]

    page.locator(".choices button").first.focus()
    page.keyboard.press("ArrowDown")
    assert shown(page, "verdict") == ["Duplicate"]
    first = shown(page, "file")
    page.keyboard.press("]")
    assert shown(page, "file") != first
    page.keyboard.press("[")
    assert shown(page, "file") == first


def test_class_names_stay_text(page):
    assert sorted(page.locator(".classes h3").all_inner_texts()) == sorted(MARKUP)
    buttons = set()
    for thumbnail in page.locator(".thumbnails button").all()[:4]:
        thumbnail.click()
        buttons.add(page.locator(".choices button").first.inner_text())
    assert buttons == {f"{name} 0.90" for name in MARKUP}
    assert page.locator("i, b:text-is('a&b')").count() == 0


def test_the_menu_narrows_the_galleries_to_a_class(page):
    page.get_by_role("combobox").select_option(MARKUP[0])
    captions = page.locator(".tile:visible figcaption").all_inner_texts()
    assert 0 < len(captions) < page.locator(".tile").count()
    assert all(MARKUP[0] in caption for caption in captions)


@on_the_weak_run
def test_a_curve_shows_the_threshold_under_the_pointer_or_finger(page):
    card = page.locator(".classes figure").first
    curve, readout = card.locator(".curve"), card.locator("output")
    own = readout.inner_text()
    assert own.startswith("--confidence 0.5\nprecision\xa050%")
    curve.hover(position={"x": 100, "y": 2})
    strict = readout.inner_text()
    assert strict.startswith("--confidence 0.9\nprecision\xa0100%")
    assert strict.split(",")[1] == own.split(",")[1]  # the recall
    curve.tap(position={"x": 100, "y": curve.bounding_box()["height"] - 2})
    assert readout.inner_text().startswith("--confidence 0\nprecision\xa025%")
    curve.press("ArrowLeft")
    assert readout.inner_text().startswith("--confidence 0.1\nprecision\xa050%")


@on_the_weak_run
def test_the_step_that_gave_the_detection_is_marked_with_its_own_iou(page):
    press(page, "Play")
    page.clock.run_for(5000)
    assert shown(page, "action", "iou") == ["trigger", "0.25"]
    assert shown(page, "verdict", "result") == ["Correct", "IoU 1.00"]
    assert shown(page, "event") == ["Step 3 gave the detection, and the agent went on."]
    press(page, "From step 3")
    assert shown(page, "step", "iou", "event") == ["3 / 4", "1.00", "This step gave the detection."]
    ring, dot = (page.locator(f".history .{name}").bounding_box() for name in ("source", "dots"))
    assert ring["x"] < dot["x"] + dot["width"] / 2 < ring["x"] + ring["width"]
    expect(page.locator("#searches")).to_contain_text("pulled the trigger on 0 of them")


@on_the_weak_run
def test_a_search_that_never_triggers_stops_at_the_limit(page):
    page.locator(".choices button").nth(1).click()
    page.keyboard.press("End")
    assert shown(page, "action", "verdict") == ["stopped", "Misplaced"]
    assert "step limit" in shown(page, "event")[0] and not page.locator(".q .chosen").count()
    expect(page.locator(".tile").first).to_contain_text(shown(page, "result")[0])


@on_the_weak_run
def test_a_search_under_the_threshold_is_dropped_as_errors_has_it(page):
    button = page.locator(".choices button").nth(2)
    button.click()
    assert button.inner_text().endswith("<0.01, dropped") and shown(page, "verdict") == ["Dropped"]
    counts = {
        row.locator("th").inner_text().split()[0]: row.locator("td").nth(1).inner_text()
        for row in page.locator("#errors table").first.locator("tbody tr").all()
    }
    assert counts["Duplicate"] == "0"
    expect(page.locator(".count").first).to_have_text(f"12 of {counts['Misplaced']}")


@on_the_weak_run
@pytest.mark.parametrize("size", [PHONE, LANDSCAPE, DESKTOP])
def test_the_player_link_brings_it_into_view_and_gives_it_the_keys(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.get_by_role("link", name="Player").click()
    top = page.evaluate("scrollY")
    page.keyboard.press("ArrowRight")
    assert shown(page, "step") == ["2 / 4"]
    page.keyboard.press("Space")
    page.clock.run_for(5000)
    assert shown(page, "step") == ["4 / 4"] and page.evaluate("scrollY") == top
    for part in (".stage", "[data-show=action]", "[data-command=play]"):
        box = page.locator(part).bounding_box()
        assert 0 <= box["y"] <= size[1] - box["height"]


@on_the_weak_run
@pytest.mark.parametrize("size", [(340, 600), PHONE, LANDSCAPE, DESKTOP])
def test_nothing_is_cut_off_or_hidden_in_a_scrolling_list(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    cut = page.locator("body *:not(svg, svg *, select)").evaluate_all(
        """all => all
            .filter(one => getComputedStyle(one).overflow !== "visible")
            .filter(one => one.scrollWidth > one.clientWidth || one.scrollHeight > one.clientHeight)
            .map(one => one.className || one.tagName)"""
    )
    assert cut == []
    assert set(page.locator(".classes h3").all_inner_texts()) <= set(LONG_NAMES)


@on_the_weak_run
def test_a_tile_opens_the_whole_picture_with_all_its_labels(page):
    gallery, viewer = page.locator(".gallery").first, page.get_by_role("dialog")
    total = gallery.locator(".tile").count()
    gallery.get_by_role("button", name="Show more").click()
    expect(gallery.locator(".count")).to_have_text(f"{total} of {total}")
    place, tile = next(
        (place, tile)
        for place, tile in enumerate(gallery.locator(".tile").all(), 1)
        if tile.locator(".labels").text_content().count("×") > 1
    )
    tile.get_by_role("button").click()
    expect(viewer.locator("output")).to_have_text(f"{place} of {total}")
    expect(viewer).to_contain_text(re.compile(r"a_field_camera_with_a_long_file_name_\d+\.jpg"))
    assert viewer.locator(".large > svg").bounding_box()["height"] > 500
    scene = page.locator(viewer.locator(".large use").get_attribute("href"))
    names = scene.locator("text").all_text_contents()
    outlines = page.locator(scene.locator("use").get_attribute("href")).get_attribute("d")
    assert outlines.count("Z") == len(names) > 1
    assert all(name in viewer.locator(".labels").inner_text() for name in names)
    page.keyboard.press("ArrowRight")
    expect(viewer.locator("output")).to_have_text(f"{place % total + 1} of {total}")
    page.keyboard.press("Escape")
    expect(viewer).to_be_hidden()


@on_the_weak_run
def test_the_held_out_curve_is_the_headline_series_with_its_values(page):
    chart = page.get_by_role("img", name="Held-out mAP")
    assert sorted(chart.locator(".value").all_text_contents()) == ["12.4", "31.7", "5.2"]
    assert chart.locator(".line").count() == 1


@on_the_weak_run
def test_the_controls_agree_with_the_page_after_coming_back(page):
    page.get_by_role("slider").fill("3")
    page.get_by_role("combobox").select_option(index=1)
    page.goto("about:blank")
    page.go_back()
    assert shown(page, "step") == [f"{int(page.get_by_role('slider').input_value()) + 1} / 4"]
    groups = page.locator(".tile:visible").evaluate_all("all => all.map(t => t.dataset.group)")
    assert (len(set(groups)) == 1) == bool(page.get_by_role("combobox").input_value())
