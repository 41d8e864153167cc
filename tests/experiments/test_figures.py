from itertools import combinations

from matplotlib.text import Text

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
