from itertools import combinations, pairwise

import matplotlib
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import mrsim
from mrsim.trace.records import Sample
from mrsim.trace.trace import FIGURES
from mrsim.views.layout import byte_rates, lay_out


def drawn_texts(figure):
    """Each text that is really drawn, with its box in pixels."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    seen, draw = [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Text, "draw", lambda text, renderer: (seen.append(text), draw(text, renderer))
        )
        figure.draw(canvas.get_renderer())
    shown = [text for text in dict.fromkeys(seen) if text.get_visible() and text.get_text()]
    return [(text.get_text(), Text.get_window_extent(text)) for text in shown]


def assert_tidy(figure):
    texts = drawn_texts(figure)
    assert texts
    for (one, a), (other, b) in combinations(texts, 2):
        assert not a.padded(-1).overlaps(b.padded(-1)), (one, other)
    for text, box in texts:
        assert all(figure.bbox.padded(2).contains(*corner) for corner in box.corners()), text
    for ax in figure.axes:
        if legend := ax.get_legend():
            assert legend.get_window_extent().y0 >= ax.bbox.y1


@pytest.fixture(scope="module", params=[4, 40, pytest.param(1800, marks=pytest.mark.slow)])
def trace(request):
    machines = request.param
    rate = 0.3 if machines == 4 else 0.05
    return mrsim.simulate(
        "sort",
        machines * 2e8,
        machines=machines,
        reduces=machines // 2,
        fail_rate=rate,
        straggler_rate=rate,
        seed=3,
    ).trace


@pytest.mark.parametrize("name", FIGURES)
def test_no_label_overlaps_and_no_legend_covers_data(trace, name):
    assert_tidy(trace.plot(name))


def test_axes_have_units(eventful):
    labels = {
        name: [
            label
            for ax in eventful.plot(name).axes
            for label in (ax.get_xlabel(), ax.get_ylabel())
            if label
        ]
        for name in FIGURES
    }
    assert labels == {
        "timeline": ["simulated time (s)", "machine"],
        "rates": ["input (MB/s)", "shuffle (MB/s)", "simulated time (s)", "output (MB/s)"],
        "path": ["simulated time (s)"],
        "topology": ["mean load (% of capacity)"],
        "partitions": ["partition (number of its reduce task)", "reducer's input (MB)"],
    }


def test_the_timeline_marks_what_happened(eventful):
    legend = {text.get_text() for text in eventful.plot().axes[0].get_legend().get_texts()}
    assert {"crash", "lost work", "run again", "backup", "slow machine"} <= legend
    assert "master down" not in legend


def test_what_a_crashed_master_was_waiting_for_is_lost_work():
    trace = mrsim.simulate("grep", "500MB", faults=[mrsim.faults.MasterCrash(at_s=1)]).trace
    assert {bar.role for bar in lay_out(trace).bars if bar.start_s < 1} == {"lost"}


def test_bars_of_one_lane_never_overlap(trace):
    bars = sorted((b.machine, b.lane, b.start_s, b.end_s) for b in lay_out(trace).bars)
    assert len(bars) == len(trace.attempts())
    assert all(a[:2] != b[:2] or a[3] <= b[2] for a, b in pairwise(bars))


def test_the_area_under_a_rate_is_the_bytes_moved(eventful):
    edges_s, per_s = byte_rates(eventful.trace, steps=7)
    area = sum(rate * (edges_s[n + 1] - edges_s[n]) for n, rate in enumerate(per_s["shuffle"]))
    assert area == pytest.approx(sum(sample.shuffle_bytes for sample in eventful.trace.of(Sample)))


def test_drawing_leaves_the_users_settings_alone(eventful):
    before = dict(matplotlib.rcParams)
    assert eventful.plot().png().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == before


def test_names_are_not_formulas(nasty_run):
    texts = {name: " ".join(t for t, _ in drawn_texts(nasty_run.plot(name))) for name in FIGURES}
    for name in ("timeline", "rates", "topology"):
        assert "$x^$" in texts[name]


def test_pairs_are_those_that_flowed():
    lines = mrsim.records([(1, "a b a"), (2, "b c b")])
    figure = mrsim.plot_pairs("wordcount", lines, maps=2, reduces=1)
    assert_tidy(figure)
    assert [text for text, _ in drawn_texts(figure) if ": " in text] == [
        *["1: a b a", "2: b c b"],
        *["a: 1", "b: 1", "a: 1", "b: 1", "c: 1", "b: 1"],
        *["a: 2", "b: 1", "b: 2", "c: 1"],
        *["a: [2]", "b: [1, 2]", "c: [1]"],
        *["a: 2", "b: 3", "c: 1"],
    ]


@pytest.mark.parametrize("reduces", [0, 3])
def test_pairs_with_no_reducer_and_odd_text(nasty_job, reduces):
    figure = mrsim.plot_pairs(nasty_job, mrsim.records([(1, "$y_$")]), maps=1, reduces=reduces)
    assert "$x^$: $y_$" in [text for text, _ in drawn_texts(figure)]


def test_pairs_of_a_large_job_are_refused():
    with pytest.raises(mrsim.MrsimError, match="a few short records"):
        mrsim.plot_pairs("wordcount", mrsim.records([(n, "a b c") for n in range(1000)]))


def test_pairs_of_a_failing_job_blame_the_job(nasty_job):
    with pytest.raises(mrsim.JobFailed, match="ValueError") as failure:
        mrsim.plot_pairs(nasty_job, mrsim.records([(1, "bad")]))
    assert "watched" not in str(failure.value)


def test_a_run_that_has_barely_begun_can_be_drawn(eventful):
    empty = mrsim.Trace(eventful.trace.header, [])
    for name in FIGURES:
        assert drawn_texts(empty.plot(name))
    assert "cut short" in empty.report().html


def test_a_figure_is_saved_under_the_home_folder_or_says_why_not(eventful, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    figure = eventful.plot("path")
    figure.save("~/a.svg")
    assert "<svg" in (tmp_path / "a.svg").read_text("utf-8")
    with pytest.raises(mrsim.MrsimError, match="Cannot write"):
        figure.save("~/nowhere/a.svg")


def test_the_pairs_of_a_chain_are_refused_as_such():
    with pytest.raises(mrsim.MrsimError, match="A chain has several jobs"):
        mrsim.plot_pairs(mrsim.Chain(lambda: (yield)), mrsim.records(["a"]))
