"""The flow on real workers. How near the predictions come is measured in benchmarks/."""

import json

import pytest

import mrsim

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("no_pictures")
def test_each_run_is_predicted_and_then_made_with_the_same_faults(tmp_path, monkeypatch):
    monkeypatch.setattr("mrsim.experiments.hardware.RUNS_BETWEEN", 2)
    crash = [{"kind": "crash", "machine": 1, "at_fraction": 0.4}]
    design = {"machines": 3, "maps": 9, "reduces": 2, "corpus_size": "3MB", "timeout_s": 1}
    design |= {"arms": {"calm": {}, "crash": {"faults": crash}}, "straggler_rate": 0.3}
    design |= {"backend": "tcp", "seeds": 2, "processes": 1, "output": tmp_path, "pace": "50MB"}
    result = mrsim.experiment(**design)

    assert [run["crashes"] for run in result.runs] == [0, 0, 1, 1]
    for run in result.runs:
        assert run["correct"] is True
        assert not run["simulated"]
        assert 0 < run["predicted_s"] != run["makespan_s"]
    for arm, measured in result.traces.items():
        predicted = result.predicted_traces[arm]
        assert (predicted.header.backend, measured.header.backend) == ("sim", "tcp")
        assert predicted.faults == measured.faults != ()
        assert predicted.header.spec == measured.header.spec  # with the same blocks' places
    assert result.tables()[0].header[1:4] == ["predicted", "measured", "error"]
    assert "paced links" in result.notes[-1] and "a slowed CPU" in result.notes[-1]
    titles = [ax.get_title("left") for ax in result.figure().axes]
    assert [title.split()[-1] for title in titles if title] == ["predicted"] * 2 + ["measured"] * 2
    first, *by_seed = json.loads((tmp_path / "calibration.json").read_text("utf-8")).values()
    assert [each == first for each in by_seed] == [True, False]  # the job was timed again
    assert mrsim.experiment(**design).runs == result.runs  # neither calibrated nor measured again


def test_an_open_cluster_makes_every_run_and_stays_open():
    design = {"corpus_size": "200kB", "vary": {"maps": [2, 4]}, "seeds": 1, "processes": 1}
    with mrsim.TcpCluster(machines=2, timeout_s=7) as cluster:
        result = mrsim.experiment(backend=cluster, **design)
        assert [(run["machines"], run["correct"]) for run in result.runs] == [(2, True)] * 2
        for trace in (*result.traces.values(), *result.predicted_traces.values()):
            assert trace.header.spec.timing.timeout_s == 7
        again = mrsim.run("wordcount", mrsim.records([(0, "a a")]), backend=cluster)
        assert dict(again.pairs()) == {"a": 2}


@pytest.mark.usefixtures("no_pictures")
def test_input_that_is_too_small_to_time_is_repeated(monkeypatch):
    monkeypatch.setattr("mrsim.experiments.hardware.MOST_REPEATS", 3)
    monkeypatch.setattr("mrsim.experiments.hardware.RUN_S", 1e6)  # however slow the machine
    design = {"input": mrsim.records(["a b"] * 50), "vary": {"maps": [2, 4]}, "processes": 1}
    result = mrsim.experiment(backend="tcp", machines=2, time_limit_s=0.01, **design)
    assert {run["counters"]["map_input_records"] for run in result.runs} == {150}
    assert result.ok and any("reads it 3 times over" in note for note in result.notes)


def test_a_named_experiment_is_emulated_with_the_arms_and_sizes_of_its_simulation(tmp_path):
    small = {"machines": 4, "maps": 8, "reduces": 2, "input_size": "1GB", "seeds": 2}
    # On a busy machine, a backup or a false alarm would fetch a reduce's input twice.
    small |= {"backups": "none", "timeout_s": 2000}
    simulated = mrsim.experiment("combiner", processes=1, **small)
    design = small | {"backend": "tcp", "wall_s": 0.5, "processes": 1}
    result = mrsim.experiment("combiner", output=tmp_path, **design)
    assert result.about.startswith("Predicted, then emulated on real workers")
    for real, model in zip(result.summary, simulated.summary, strict=True):
        assert real["arm"] == model["arm"]
        assert real["shuffle_bytes"] == pytest.approx(model["shuffle_bytes"], rel=0.2)
        assert real["prediction_error_low"] <= real["prediction_error"]
        assert real["prediction_error"] <= real["prediction_error_high"]
    assert "computing (a timed wait)" in (tmp_path / "report.html").read_text("utf-8")
    assert mrsim.load_experiment(tmp_path).runs == result.runs
    assert "emulated = true" in (tmp_path / "repeat.toml").read_text("utf-8")
