"""The pages, in Chromium."""

import pytest

import mrsim
from mrsim.grading.report import Grade, TestResult

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


def show(page, result, folder):
    result.report().save(folder / "report.html")
    page.goto((folder / "report.html").as_uri())
    expect(page.locator("#readout")).to_contain_text("At")


def point(page, time_s, row):
    box = page.locator("canvas").bounding_box()
    x, y = page.evaluate("([s, row]) => [chart.x(s), chart.y(row)]", [time_s, row])
    return box["x"] + x, box["y"] + y


def test_hover_click_zoom_and_playback(page, eventful, tmp_path):
    show(page, eventful, tmp_path)
    expect(page.locator("#readout")).to_contain_text("23 of 23 maps and 3 of 3 reduces")

    page.mouse.move(*point(page, 2, 1.2))
    expect(page.locator("#tip")).to_contain_text("on m1: committed, then taken back")
    page.mouse.click(*point(page, 2, 1.2))
    expect(page.locator("#task .attempt").nth(1)).to_contain_text(".2 (run again) on m")

    page.mouse.move(*point(page, 10, 0.5))
    page.mouse.down()
    page.mouse.move(*point(page, 30, 2.9))
    page.mouse.up()
    assert page.evaluate("chart.view") == pytest.approx([10, 30, 0.5, 2.9], abs=0.3)
    page.click("#reset")
    assert page.evaluate("chart.view[0]") == 0

    page.fill("#scrub", "0")
    expect(page.locator("#readout")).to_contain_text("0 of 23 maps")
    page.click("#play")
    expect(page.locator("#readout")).to_contain_text("23 of 23 maps and 0 of 3 reduces")


def test_the_readout_says_why_a_finished_job_has_maps_that_are_not_done(page, tmp_path):
    sizes = {"machines": 4, "reduces": 1, "timeout_s": 3, "backups": "none"}
    calm = mrsim.simulate("sort", "1.5GB", **sizes).trace
    reduce = calm.attempts()["reduce-0.1"]
    victim = next(name for name in calm.machines() if name != reduce.worker)
    crash = mrsim.faults.Crash(victim, at_s=calm.duration_s - 6)  # too late to run its maps again
    show(page, mrsim.simulate("sort", "1.5GB", faults=[crash], **sizes), tmp_path)
    expect(page.locator("#readout")).to_contain_text("lost only after the reducers had read it")


def test_names_and_logs_stay_text(page, nasty_run, nasty, tmp_path):
    show(page, nasty_run, tmp_path)
    expect(page.locator("h1")).to_contain_text(nasty)
    page.fill("#find", "map-0")
    expect(page.locator("#task pre").first).to_contain_text(nasty)
    page.fill("#find", nasty)
    expect(page.locator("#task")).to_contain_text("<script>")


@pytest.fixture(scope="module")
def crowded():
    faults = [mrsim.faults.Crash("m37", at_s=3)]
    return mrsim.simulate("grep", "20GB", machines=60, faults=faults, backups="none")


def test_a_machine_or_task_is_found_and_the_keyboard_zooms_in_on_it(page, crowded, tmp_path):
    show(page, crowded, tmp_path)
    page.fill("#find", " M37")
    expect(page.locator("#task")).to_contain_text("m37 crashes")
    page.keyboard.press("Enter")
    assert page.evaluate("chart.view")[2:] == [34, 41]
    page.keyboard.press("ArrowDown")
    assert page.evaluate("chart.view[2]") > 35
    page.keyboard.press("0")

    again = next(row for row in crowded.trace.attempts().values() if row.rerun)
    page.fill("#find", again.task.replace("-", " "))
    expect(page.locator("#task")).to_contain_text(f"{again.attempt} (run again) on")
    for _ in range(4):
        page.click("#zoom-in")
    start_s, end_s, first, last = page.evaluate("chart.view")
    assert again.assigned_s < (start_s + end_s) / 2 < again.ended.t
    assert first <= int(again.worker[1:]) < last < first + 10


def test_a_clicked_bars_cards_are_in_the_window(page, eventful, tmp_path):
    page.set_viewport_size({"width": 1000, "height": 500})
    show(page, eventful, tmp_path)
    page.evaluate("scrollBy(0, chart.canvas.getBoundingClientRect().top - 350)")
    page.mouse.click(*point(page, 2, 1.2))
    expect(page.locator("#task .attempt").first).to_be_in_viewport(ratio=1)


def test_a_pinch_zooms_by_as_much_as_the_fingers_spread(page, eventful, tmp_path):
    show(page, eventful, tmp_path)
    x, y = point(page, eventful.makespan_s / 2, 2)
    touch = page.context.new_cdp_session(page)
    for kind, apart in [("Start", 50), ("Move", 75), ("Move", 100), ("End", 0)]:
        fingers = [{"x": x + side * apart, "y": y} for side in (-1, 1) if apart]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    start_s, end_s, *_ = page.evaluate("chart.view")
    assert (start_s, end_s) == pytest.approx([eventful.makespan_s * n / 4 for n in (1, 3)], rel=0.1)


# Words and numbers that lie on more than one line. A hyphen is a fair place to break.
BROKEN_WORDS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[\\w.,%]+/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
  }
  return broken;
}"""


@pytest.mark.parametrize(("scheme", "paper"), [("light", 255), ("dark", 21)])
def test_a_report_fits_a_phone_in_either_theme(page, eventful, tmp_path, scheme, paper):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme=scheme)
    show(page, eventful, tmp_path)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate("chart.width") > 300
    assert page.locator("img").first.bounding_box()["width"] >= 560
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert colour.startswith(f"rgb({paper},")


def test_a_grade_card_hides_nothing_below_an_inner_scroll(page):
    output = "Wrong.\n\nEvents:\n" + "  one more\n" * 60 + "\nHint: try harder"
    grade = Grade("lab", [TestResult("one", "stage", "It works.", 1, False, output)])
    page.set_content(grade._repr_html_())
    expect(page.get_by_text("Hint: try harder")).to_be_in_viewport(ratio=1)
