"""The hardware lab's suite notices traces that are not what they are named for."""

import shutil

import pytest
from grading.bugs import SOLUTIONS
from msgspec.structs import replace

import mrsim


def copy(source, target):
    return lambda traces: shutil.copy(traces / f"{source}.jsonl", traces / f"{target}.jsonl")


def cut_short(traces):
    path = traces / "crash-measured-2.jsonl"
    path.write_bytes(path.read_bytes()[:-400])


def calibrate_again(traces):
    path = traces.parent / "cluster.toml"
    path.write_text(path.read_text().replace("speed = 1.0", "speed = 1.1"))


def predict_badly(traces):
    trace = mrsim.Trace.load(traces / "fine-predicted.jsonl")
    trace.records[-1] = replace(trace.end, t=3 * trace.end.t)
    trace.save(traces / "fine-predicted.jsonl")


@pytest.mark.parametrize(
    ("spoil", "score", "says"),
    [
        (copy("fine-predicted", "fine-measured-1"), 55, "ran on sim"),
        (copy("fine-measured-1", "fine-measured-3"), 55, "one and the same run"),
        (copy("coarse-measured-1", "fine-measured-1"), 55, "has maps 2"),
        (copy("coarse-predicted", "crash-predicted"), 40, "0 crashes"),
        (cut_short, 60, "not of a job that finished"),
        (calibrate_again, 15, "your present cluster.toml"),
        (predict_badly, 80, "Predicted over measured"),
    ],
)
def test_a_spoilt_submission_loses_points(spoil, score, says, tmp_path):
    shutil.copytree(SOLUTIONS / "hardware", tmp_path, dirs_exist_ok=True)
    spoil(tmp_path / "traces")
    report = mrsim.grade("hardware", tmp_path)
    assert report.score == score
    assert says in report.failures[0].output
