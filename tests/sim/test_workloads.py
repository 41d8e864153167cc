"""Sizes-only jobs, and the profiles of real ones."""

import json
import subprocess
import sys

import pytest

import mrsim
from mrsim.workloads.model import load_workload
from mrsim.workloads.profiles import fit_skew


def test_the_ratios_set_the_sizes(tmp_path):
    (tmp_path / "mine.toml").write_text("shuffle_ratio = 0.5\noutput_ratio = 0.1")
    result = mrsim.simulate(tmp_path / "mine.toml", "1GB", maps=10, reduces=4, backups="none")
    assert result.summary.job == "mine"
    assert result.summary.shuffle_bytes == pytest.approx(5e8)
    assert result.counters == {
        "map_input_bytes": 1e9,
        "map_output_bytes": 5e8,
        "reduce_input_bytes": 5e8,
        "reduce_output_bytes": 5e7,
    }


@pytest.mark.parametrize("keys", [1000, 10**9])
def test_the_hottest_key_has_its_zipf_share(keys):
    shares = mrsim.Workload(key_skew=2, keys=keys).partition_shares(5000, seed=1)
    assert shares.sum() == pytest.approx(1)
    assert shares.max() == pytest.approx(0.608, abs=0.002)  # 6 / pi^2


def test_splits_have_the_spread_and_add_up():
    sizes = mrsim.Workload(split_spread=0.5).split_bytes(10**12 + 7, 20_000, seed=0)
    assert sum(sizes) == 10**12 + 7
    assert (sum((size / 5e7 - 1) ** 2 for size in sizes) / 20_000) ** 0.5 == pytest.approx(
        0.5, 0.05
    )


@pytest.mark.parametrize("skew", [0.6, 1.0, 1.5])
def test_skew_is_recovered_from_the_partitions(skew):
    shares = mrsim.Workload(key_skew=skew, keys=20_000).partition_shares(200, seed=2)
    assert fit_skew(shares.tolist(), 20_000) == pytest.approx(skew, abs=0.05)


def doubled(key, line):
    yield line.split()[0], line * 2


@pytest.mark.parametrize("where", [{"backend": "local"}, {"backend": "sim", "scale": 1000}])
def test_a_saved_profile_scales_a_real_job_up(tmp_path, where):
    (tmp_path / "in.txt").write_bytes(b"".join(b"%d %090d\n" % (n % 500, n) for n in range(4000)))
    path, shape = tmp_path / "job.toml", {"maps": 4, "reduces": 4}
    real = mrsim.run(mrsim.Job(doubled), tmp_path / "in.txt", save_workload=path, **shape | where)
    workload = load_workload(path)
    assert workload.keys == 500
    assert 2 <= workload.shuffle_ratio <= 2.3
    assert 0 < workload.map_s_per_mb < 100
    written = sum(row.ended.bytes_out for row in real.trace.attempts().values() if row.counts)
    size = (tmp_path / "in.txt").stat().st_size * where.get("scale", 1)
    counters = mrsim.simulate(path, size, **shape).counters
    assert counters["map_output_bytes"] + counters["reduce_output_bytes"] == pytest.approx(
        written, rel=0.01
    )


def test_a_profile_never_replaces_another_file(tmp_path):
    (tmp_path / "notes.toml").write_text("mine")
    with pytest.raises(mrsim.MrsimError, match="is no saved workload"):
        mrsim.run("wordcount", mrsim.records([(0, "a")]), save_workload=tmp_path / "notes.toml")
    assert (tmp_path / "notes.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("workload", "settings", "message"),
    [
        ("sotr", {}, "Did you mean 'sort'"),
        ("missing.toml", {}, "Cannot read"),
        ({"key_skew": -1}, {}, "key_skew cannot be -1"),
        ({"shufle_ratio": 1}, {}, "Did you mean 'shuffle_ratio'"),
        ("sort", {"input_size": "lots"}, "give a size"),
        ("sort", {"input_size": "2PB"}, "to 1 PB"),
        ("sort", {"input_size": "100TB"}, "limit is 1,000,000"),
        ("sort", {"maps": 10**6 + 1}, "1,000,000"),
        ("sort", {"machines": 10_001}, "10,000"),
        ("sort", {"input_size": "1TB", "flows": "exact"}, "--flows exact"),
        ("sort", {"input_size": "1PB", "maps": 10, "machines": 1000}, "heartbeats"),
        ("sort", {"memory": "1GB"}, "no meaning without data"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(workload, settings, message):
    records = []
    with pytest.raises(mrsim.MrsimError, match=message):
        mrsim.simulate(workload, listeners=[records.append], **settings)
    assert not records


def test_the_command_prints_one_object():
    options = "simulate grep --input-size 20GB --cluster modern --machines 4 --json"
    printed = subprocess.check_output([sys.executable, "-m", "mrsim", *options.split()])
    summary = json.loads(printed)
    assert (summary["maps"], summary["reduces"], summary["machines"]) == (299, 1, 4)
    assert summary["makespan_s"] > 0


@pytest.mark.parametrize(
    ("text", "message"), [("", "describes no workload"), ('version = "1"', "Write version = 1")]
)
def test_a_file_that_says_nothing_is_not_taken_for_the_defaults(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(mrsim.MrsimError, match=message):
        load_workload(tmp_path / "mine.toml")
