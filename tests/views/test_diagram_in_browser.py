"""The message diagram, in Chromium."""

import pytest
from grading.bugs import COORDINATOR, UNLISTED, edited

import mrsim

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow

KILL_OR_FORGET = "self.kill(attempt)", "del self.running[attempt]"


def show(page, diagram, folder):
    diagram.save(folder / "messages.html")
    page.goto((folder / "messages.html").as_uri())
    expect(page.locator("#step")).to_be_visible()


@pytest.fixture
def no_kill(tmp_path):
    """A coordinator gives up a lost Run, and says no Kill."""
    old, new = (f"{UNLISTED}\n                {line}" for line in KILL_OR_FORGET)
    file = edited(tmp_path, "coordinator", "coordinator.py", old, new) / "coordinator.py"
    run = mrsim.drive(file, maps=3).deliver().deliver().deliver()
    return run.drop("Run map-0").repeat("Run map-1").wait(2).delay("Done", 2).finish().diagram()


def test_it_opens_at_the_broken_rule_and_steps(page, no_kill, tmp_path):
    show(page, no_kill, tmp_path)
    steps = len(no_kill.scenes.all)
    expect(page.locator("#complaint")).to_contain_text("more attempts than it has slots")
    expect(page.locator("#arrows .guilty")).to_have_text("✗ Run map-0.2")
    expect(page.locator("#arrows .guilty")).to_be_in_viewport()
    expect(page.locator("#must")).to_contain_text("Kill map-0.1 by 16.00 s (unlisted)")
    expect(page.locator("#may")).to_contain_text("Kill map-0.1")
    expect(page.locator("#attributes .changed del").first).to_have_text("map-0.1: 'm0'")
    expect(page.locator("#arrows .lost")).to_have_text("Run map-0.1 on m0 · lost")
    expect(page.locator("#arrows .repeated")).to_have_text("Run map-1.1 · repeated")
    expect(page.locator("#arrows .late")).to_have_count(2)

    page.locator("#attributes .traced", has_text="map-0.1: 0.0").click()
    expect(page.locator("#step")).to_contain_text("Step 3 of")
    expect(page.locator("#commands")).to_contain_text("attempt=map-0.1, outputs=()) · lost")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panel h2")).to_have_text("Heartbeat from m1, incarnation 1")
    expect(page.locator("#attributes .changed").first).to_contain_text("+ 'm1': Heartbeat(")
    page.click("#back")
    expect(page.locator("#attributes")).not_to_contain_text("'m1'")
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#step")).to_contain_text(f"Step {steps - 2} of")  # over a quiet one

    page.check("#quiet")
    expect(page.locator("#arrows .fold")).to_have_count(0)
    expect(page.locator("#arrows .strip")).to_have_count(steps)
    page.uncheck("#quiet")
    page.select_option("#task", "map-0")
    expect(page.locator("#arrows")).not_to_contain_text("Commit map-2.1")


def test_a_failed_grade_opens_in_its_card_and_fits_a_phone(page, tmp_path):
    bug = COORDINATOR["ignores incarnations"]
    edited(tmp_path, "coordinator", "coordinator.py", bug.old, bug.new)
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(mrsim.grade("coordinator", tmp_path, tests=bug.test)._repr_html_())
    frame = page.frame_locator("iframe")
    expect(frame.locator("#panel h2")).to_contain_text("Too late: ")
    frame.locator("#cause").click()
    expect(frame.locator("#panel h2")).to_contain_text("incarnation 2")
    expect(frame.locator("#attributes")).to_contain_text("incarnations =")
    assert frame.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")


def test_a_students_text_stays_text(page, nasty, tmp_path):
    text = f"</script><!-- {nasty} `<img src=x onerror=alert(1)>` \udc80"

    class Nasty:
        def __init__(self, job):
            setattr(self, text, {text: text})

        def handle(self, now, event):
            print(text)
            raise ValueError(text)

    show(page, mrsim.drive(Nasty).deliver().diagram(), tmp_path)
    for part in ("#complaint", "#printed", "#attributes"):
        expect(page.locator(part)).to_contain_text(f"</script><!-- {nasty} `<img")
    expect(page.locator("img")).to_have_count(0)


def test_a_phone_shows_the_whole_of_a_long_complaint(page, no_kill, tmp_path):
    page.set_viewport_size({"width": 390, "height": 844})
    show(page, no_kill, tmp_path)
    expect(page.locator("#complaint")).to_contain_text("(the handout calls it slots)")
    hidden = page.locator("#complaint .prose").evaluate(
        """text => {
            text.className = "lines";
            text.textContent = "A stall.\\n" + "  A task waits.\\n".repeat(12);
            return text.scrollHeight - text.clientHeight;
        }"""
    )
    assert hidden == 0
