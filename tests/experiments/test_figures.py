from dataclasses import replace
from itertools import combinations

import msgspec
from matplotlib.text import Text

from mrsim.cluster.model import Cluster, Machine

NAMES = ["$x^$", "<b>a long name that could not fit under its bar, nor over its timeline</b>"]


def test_a_users_words_are_drawn_as_they_are_and_no_text_overlaps(small):
    arms = {name: {} for name in NAMES}
    design = {"vary": {"backups": ["none", "paper", "hadoop", "late"]}, "fail_rate": 0.5}
    figure = small(arms=arms, question="$y^$", seeds=2, **design).figure()
    figure.draw_without_rendering()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for ax in figure.axes:
        low, high = sorted(ax.get_xlim())
        texts += [label for label in ax.get_xticklabels() if low <= label.get_position()[0] <= high]
        texts += [ax.xaxis.label, ax.yaxis.label, *filter(Text.get_text, ax.texts), ax._left_title]
    texts = [text for text in texts if text.get_text()]
    assert {"$x^$", "$y^$", "makespan (s)"} <= {text.get_text() for text in texts}
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts]
    assert not [(a, b) for (a, box), (b, other) in combinations(boxes, 2) if box.overlaps(other)]
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 and box.y0 >= 0 for _, box in boxes)


def test_the_timelines_are_of_the_seed_nearest_the_medians(small):
    result = small(fail_rate=0.9, seeds=7, vary={"backups": ["none"]})
    nearest = sorted(result.runs, key=lambda run: run["makespan_s"])[3]
    assert [run for run in result.runs if run["trace"]] == [nearest]
    assert result.traces["backups=none"].end.t == nearest["makespan_s"]


def test_a_legend_tells_apart_names_that_differ_at_the_end(small):
    names = [f"late messages, fail_rate={rate}" for rate in (0.05, 0.15)]
    figure = small(arms={name: {} for name in names}, vary={"maps": [4, 8]}, seeds=1).figure()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == names


def test_a_figure_says_when_it_has_no_colour_for_some_groups(small):
    figure = small(vary={"maps": range(1, 10), "reduces": [1]}, seeds=1).figure()
    assert "The first 8 of 9 groups" in " ".join(text.get_text() for text in figure.texts)


def test_long_names_of_racks_and_machines_have_room(small):
    racks = ["basement", "second-floor"]
    machines = tuple(Machine(name=f"workstation-{n}", rack=racks[n // 3]) for n in range(6))
    figure = small(cluster=Cluster(machines=machines), vary={"maps": [4, 6, 8]}, seeds=1).figure()
    figure.draw_without_rendering()
    boxes = [ax.get_tightbbox() for ax in figure.axes[-3:]]
    edges = [0, *(x for box in boxes for x in box.intervalx), figure.bbox.x1]
    assert edges == sorted(edges)


def test_numbers_stand_at_their_values_with_a_point_for_each_seed(small):
    result = small(workload="sort", vary={"fail_rate": [0, 0.05, 0.15, 0.45]}, seeds=2)
    answer, times, *_ = result.figure().axes
    assert list(times.get_xticks()) == [0, 0.05, 0.15, 0.45] and times.get_xscale() == "linear"
    points = [line for line in times.lines if line.get_marker() == "o"]
    assert [y for line in points for y in line.get_ydata()] == [
        r["makespan_s"] for r in result.runs
    ]
    marked = [line.get_xdata()[0] for line in answer.lines if line.get_markersize() == 6][2::2]
    assert marked == [each["slowdown"] for each in result.effects]


def test_an_interval_that_runs_off_the_axis_ends_in_an_arrow(small):
    result = small(workload="sort", vary={"maps": [4, 8]}, seeds=2)
    times_s = zip(result.records, [10, 10, 9, 12], strict=True)
    records = [msgspec.structs.replace(run, makespan_s=time_s) for run, time_s in times_s]
    answer = replace(result, records=records).figure().axes[0]
    arrows = {line.get_marker(): line.get_xdata()[0] for line in answer.lines}
    assert (arrows["<"], arrows[">"]) == answer.get_xlim()


def test_a_figure_has_every_note_of_the_report_and_is_the_same_when_resumed(small, tmp_path):
    design = {"workload": "sort", "vary": {"maps": [4]}, "seeds": 1, "fail_rate": 0}
    result = small(output="out", **design)
    result.notes.append("The machine was busy with other work: " + "very " * 40 + "much so.")
    text = " ".join(text.get_text() for text in result.figure().texts)
    assert len(result.notes) == 2 and all(each in text for each in (result.about, *result.notes))
    png = (tmp_path / "out" / "figure.png").read_bytes()
    assert "already saved" in small(output="out", **design).notes[-1]
    assert (tmp_path / "out" / "figure.png").read_bytes() == png
