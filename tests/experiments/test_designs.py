"""Users' own experiments, in TOML and Python."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import mrsim
from mrsim import MrsimError
from mrsim.core.backups import NoBackups
from mrsim.experiments.design import make_design
from mrsim.experiments.spec import NAMED, Schema, make_spec, read_file
from mrsim.settings import Settings
from mrsim.workloads import corpus

COORDINATOR = str(Path(__file__).parents[1] / "solutions/coordinator/coordinator.py")
MAPS = {"maps": [4, 8]}
SCHEMA = Schema(Settings)


def design(table, given=None, real=False):
    return make_design(make_spec(table, given or {}, SCHEMA, real), SCHEMA)


def arms(table, given=None, real=False):
    return design(table, given, real).values


def test_factors_cross_and_the_last_one_is_compared(small):
    result = small(vary={"backups": ["none", "late"], "maps": [8, 4]}, seeds=1)
    groups = result.groups(result.comparisons[0])
    assert {group: [arm.level for arm in each] for group, each in groups.items()} == {
        "backups=none": ["4", "8"],
        "backups=late": ["4", "8"],
    }


def test_a_metric_is_given_for_the_arms_that_differ_most_in_it(small):
    factors = {"placement": ["blind", "locality"], "input_size": ["1GB", "20GB"]}
    result = small(workload="grep", vary=factors, metrics=["local_fraction"], replicas=1, seeds=4)
    least, *_, most = sorted(result.summary, key=lambda arm: arm["local_fraction"])
    texts = (f'{arm["local_fraction"]:.1%} with "{arm["arm"]}"' for arm in (least, most))
    assert f"Local reads: {', '.join(texts)}." in result.tables()[0].details
    assert "locality" in most["arm"]


def test_an_arm_comes_before_the_caller_who_comes_before_the_file():
    table = {"maps": 1, "reduces": 1, "replicas": 1}
    table["comparison"] = [{"reduces": 2, "replicas": 2, "arms": {"a": {"maps": 4}}}]
    assert arms(table, {"maps": 3, "reduces": 3}) == {"a": {"maps": 4, "reduces": 3, "replicas": 2}}


def test_a_given_setting_that_is_varied_joins_the_levels():
    assert list(arms({"vary": MAPS}, {"maps": "6"})) == ["maps=4", "maps=6", "maps=8"]
    assert list(arms({"vary": MAPS}, {"maps": "8"})) == ["maps=4", "maps=8"]


@pytest.mark.filterwarnings("error")
def test_a_repeated_level_is_pointed_out_unless_an_option_or_a_multiple_made_it():
    with pytest.warns(UserWarning, match="more than once"):
        assert list(arms({"vary": {"maps": [4, 8, 4]}})) == ["maps=4", "maps=8"]
    assert list(arms({"vary": {"maps": [4]}}, {"maps": "4"})) == ["maps=4"]
    assert list(arms({"fail_rate": 0, "vary": {"fail_rate": ["1x", "3x"]}})) == ["fail_rate=0"]


def test_multiples_follow_the_given_setting_and_stop_at_certainty():
    table = {"fail_rate": 0.05, "vary": {"fail_rate": ["0x", "1x", "3x", "9x"]}}
    found = arms(table, {"fail_rate": "40%"})
    assert [values["fail_rate"] for values in found.values()] == [0, 0.4, 1]


def test_two_comparisons_of_one_factor_keep_their_arms_apart():
    found = arms({"comparison": [{"vary": MAPS}, {"vary": MAPS, "reduces": 1}]})
    assert list(found) == ["maps=4", "maps=8", "maps=4 (2)", "maps=8 (2)"]


def test_a_tcp_table_counts_only_on_tcp():
    parts = [{"vary": MAPS}, {"vary": {"reduces": [1]}, "tcp": False}]
    table = {"machines": 40, "input_size": "1GB", "tcp": {"machines": 2}, "comparison": parts}
    assert arms(table)["reduces=1"] == {"machines": 40, "input_size": 10**9, "reduces": 1}
    assert arms(table, real=True) == {f"maps={m}": {"machines": 2, "maps": m} for m in (4, 8)}


def test_a_cluster_among_the_levels_keeps_the_size_that_the_experiment_sets():
    clusters = {"cluster": ["default", "modern"]}
    crossed = arms({"vary": {"machines": [4, 8]} | clusters})
    assert [values["machines"] for values in crossed.values()] == [4, 4, 8, 8]
    joined = arms({"machines": 4, "vary": clusters}, {"cluster": "paper"})
    assert [values["machines"] for values in joined.values()] == [4, 4, 4]
    assert arms({"vary": clusters}, {"machines": 5})["cluster=modern"]["machines"] == 5
    assert "machines" not in arms({"machines": 4, "vary": MAPS}, {"cluster": "paper"})["maps=4"]


def test_parameters_are_dropped_only_with_the_job_that_they_were_for():
    jobs = {"job": ["a.py", "b.py"]}

    def params(table):
        return [values.get("params") for values in arms(table).values()]

    assert params({"params": {"k": 3}, "vary": jobs}) == [{"k": 3}, {"k": 3}]
    assert params({"job": "a.py", "params": {"k": 3}, "vary": jobs}) == [{"k": 3}, None]
    assert params({"vary": {"params": {"k": [1, 2]}} | jobs}) == [{"k": k} for k in (1, 1, 2, 2)]


def test_levels_are_labelled_as_what_they_are():
    assert list(arms({"vary": {"backups": [None, "none"]}})) == ["backups=default", "backups=none"]
    (comparison,) = design({"vary": {"params": {"k": np.array([3, 2])}}}).comparisons
    assert [arm.name for arm in comparison.arms] == ["k=2", "k=3"]
    assert comparison.numeric


def test_a_file_finds_its_job_input_and_policy_beside_itself(tmp_path, monkeypatch):
    home = tmp_path / "study"
    home.mkdir()
    (home / "text.txt").write_text("a b\nb c\n" * 50)
    (home / "job.py").write_text("def mapper(_, line):\n    yield line, 1\n")
    (home / "mine.py").write_text("class Mine:\n    def choose(self, view, kind): return []\n")
    text = 'job = "job.py"\ninput = "text.txt"\nseeds = 2\n[vary]\nbackups = ["none", "mine.py"]\n'
    (home / "own.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    monkeypatch.chdir(tmp_path)
    result = mrsim.experiment("study/own.toml", processes=1)
    assert [(run["backup_policy"], run["seed"]) for run in result.runs] == [
        (policy, seed) for policy in ("none", "mine.py") for seed in (0, 1)
    ]
    assert all(
        run["correct"] and run["counters"]["map_input_records"] == 100 for run in result.runs
    )
    assert "just as long" in result.tables()[0].finding


def test_a_row_is_what_mrsim_run_gives_for_its_seed_and_faults(small, tmp_path):
    (tmp_path / "in.txt").write_text("to be or not to be\n" * 200)
    result = small(input="in.txt", scale=1e5, fail_rate=0.5, vary={"backups": ["none", "paper"]})
    row = next(run for run in result.runs if run["trace"] and run["arm"] == "backups=paper")
    again = mrsim.run(
        "wordcount",
        "in.txt",
        machines=6,
        maps=12,
        reduces=2,
        scale=1e5,
        backups="paper",
        seed=row["seed"],
        faults=result.traces[row["arm"]].faults,
    )
    assert row["crashes"] == again.summary.crashes > 0
    assert (row["makespan_s"], row["counters"]) == (again.makespan_s, again.counters)


def test_arms_share_a_seeds_faults_which_fall_within_the_first_arms_time(small):
    result = small(arms={"calm": {"fail_rate": 0}, "a": {"maps": 6}, "b": {}}, fail_rate=0.9)
    calm, a, b = result.traces.values()
    assert a.faults == b.faults
    assert len(a.faults) >= 3
    assert all(0 <= fault.at_s < calm.duration_s for fault in a.faults)


def test_objects_and_parameters_are_levels_too(small):
    patterns = {"params": {"pattern": ["a", "^m"]}}
    result = small(job="grep", vary=patterns | {"backups": {"mine": NoBackups, "theirs": "paper"}})
    assert result.runs[0]["arm"] == "pattern=a, backups=mine"
    found = {run["params.pattern"]: run["counters"]["map_output_records"] for run in result.runs}
    assert found["a"] > found["^m"] > 0


def test_a_workload_has_no_output_to_check(small):
    result = small(workload="sort", vary=MAPS)
    assert {run["correct"] for run in result.runs} == {None}
    assert result.ok
    assert "correct" not in result.tables()[0].header


def test_a_job_that_is_not_deterministic_is_caught(small):
    job = mrsim.Job(lambda _, line: [(mrsim.current_task().attempt, 1)])
    result = small(job=job, vary={"fail_rate": [0, 1]})
    assert [arm.correct for arm in result.arms.values()] == [3, 0]
    assert not result.ok
    assert "differs from the local backend's" in result.notes[0]


def test_a_run_that_faults_stop_is_a_result_and_says_why(small):
    gone = [{"kind": "loss", "machine": machine} for machine in range(5)]
    result = small(replicas=1, stall_s=100, seeds=2, arms={"calm": {}, "gone": {"faults": gone}})
    assert [run["makespan_s"] is None for run in result.runs] == [False, False, True, True]
    assert "did not finish" in result.tables()[0].rows[1]
    assert "no replica" in result.notes[0]
    assert result.answer == '"gone" did not finish in 2 of 2 seeds.'
    assert not result.ok
    json.dumps(result.to_json(), allow_nan=False)


def test_the_answer_says_when_it_rests_on_only_the_runs_that_finished(small):
    arms = {"calm": {}, "one lost": {"faults": [{"kind": "loss", "machine": 0}]}}
    result = small(replicas=1, maps=3, stall_s=100, seeds=6, arms=arms)
    stopped = sum(run["makespan_s"] is None for run in result.runs)
    assert 0 < stopped < 6
    assert result.answer.endswith(f'.\nBut "one lost" did not finish in {stopped} of 6 seeds.')


def test_a_coordinator_runs_the_arms_that_set_no_policy(small):
    result = small("failures", coordinator=COORDINATOR, fail_rate=0.5, seeds=1)
    assert [row[0] for row in result.tables()[0].rows] == ["no faults", "faults, backups"]
    assert result.ok


def test_an_unclear_difference_is_called_that(small):
    result = small(fail_rate=0.5, vary={"replicas": [2, 3]})
    table = result.tables()[0]
    assert not result.summary[1]["clear"]
    assert table.rows[1][3].endswith("?")
    assert table.finding.startswith("The difference of replicas=3 from replicas=2 is not clear")


def test_no_crash_is_said_with_a_rate_to_try(small):
    result = small(fail_rate=0, seeds=1)
    assert not any(run["crashes"] for run in result.runs)
    assert result.notes == ["No machine crashed. On 6 machines, try --fail-rate 0.5."]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"fail_rate": 5}, "write 0.05 or 5%"),
        ({"machines": 0}, "--machines cannot be 0"),
        ({"seeds": 0}, "--seeds cannot be 0"),
        ({"input": "missing"}, "No input matches"),
        ({"machine": 3}, "Did you mean 'machines'?"),
        ({"vary": {"map": [1]}}, "Did you mean 'maps'?"),
        ({"vary": {"task_startup_s": [1]}}, "a key of a cluster"),
        ({"corpus_size": "big"}, "`corpus_size` cannot be"),
        ({"vary": {"maps": 3}}, "Give a list"),
        ({"vary": {"maps": []}}, "Give a list"),
        ({"vary": {"backups": {"tail": 0.5}}}, "`backups.tail` cannot be 0.5 here. Give a list"),
        ({"vary": {"cluster": {"disk_bytes_per_s": "5MB/s"}}}, "Give a list"),
        ({"vary": {"maps": [4, 4]}}, "`maps` lists a level more than once"),
        ({"vary": {"fail_rate": [0.05, "5%"]}}, "nothing to compare"),
        ({"job": "grep", "vary": {"params": {"pattern": ["a", "a"]}}}, "more than once"),
        ({"vary": {"maps": [4, "many"]}}, "`maps` cannot be 'many'"),
        ({"vary": {"backups": ["none", "lat"]}}, "Did you mean 'late'?"),
        ({"vary": {"replicas": ["2x"]}}, "set replicas outside the arms"),
        ({"vary": {"maps": range(1, 10**9)}}, "more than 1,000 arms"),
        ({"vary": {"maps": range(1, 99)}, "seeds": 9999}, "more than 100,000 runs"),
        ({"vary": {"seed": [1, 2]}}, "holds for the whole experiment"),
        ({"vary": {}}, "nothing to compare"),
        ({"maps": [4, 8]}, "under `vary`"),
        ({"arms": {"a": 3}}, "Give a table"),
        ({"metrics": ["makespan"]}, "Did you mean 'makespan_s'?"),
        ({"faults": [{"kind": "crash", "machine": 99}]}, "names the machine 99"),
        ({"job": "sort", "combiner": True}, "has no combiner"),
        ({"backend": "local"}, "Use --backend sim or tcp"),
        ({"backend": "tcp"}, "tcp takes no `input_size`"),
        ({"executor": object()}, "no concurrent.futures executor"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(small, tmp_path, given, message):
    with pytest.raises(MrsimError, match=re.escape(message)):
        small(output="out", **given)
    assert not list(tmp_path.iterdir())


def test_an_error_in_a_mapper_ends_the_experiment_with_its_traceback(small):
    with pytest.raises(mrsim.JobFailed, match="ZeroDivisionError"):
        small(job=mrsim.Job(lambda _, line: [(1 / 0, 1)]))


def test_an_error_in_a_policy_names_its_arm(small):
    class Broken:
        def choose(self, view, kind):
            raise KeyError("slip")

    with pytest.raises(mrsim.JobFailed, match=r'(?s)slip.*arm "backups=Broken", with seed 0'):
        small(straggler_rate=1, vary={"backups": ["none", Broken]})


def test_an_empty_input_is_refused(small):
    Path("empty.txt").touch()
    with pytest.raises(MrsimError, match="The input is empty"):
        small(input="empty.txt", vary=MAPS)


def test_a_misspelt_counter_is_not_passed_off_as_zero(small):
    metrics = ["counters.map_input_records", "counters.map_ouput_records"]
    [note] = small(vary=MAPS, seeds=1, metrics=metrics).notes
    assert note.startswith("No run counted counters.map_ouput_records")
    assert note.endswith("Did you mean 'counters.map_output_records'?")


def test_to_give_a_default_changes_no_named_experiment():
    table, _ = read_file(NAMED / "failures.toml", {}, SCHEMA)
    assert arms(table, {"fail_rate": "0.05"}) == arms(table)


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("vary.fail_rate = [0, 5]", {}, "own.toml: `fail_rate` cannot be 5"),
        ("seed = -1\nvary.maps = [1]", {}, "own.toml: `seed` cannot be -1"),
        ("vary.backups = ['lat']", {}, "own.toml: There is no backup policy 'lat'"),
        ("vary.maps = [1]", {"fail_rate": 5}, "--fail-rate cannot be 5"),
        ("vary.maps = [1]", {"backups": "lat"}, "There is no backup policy 'lat'"),
    ],
)
def test_a_mistake_is_named_where_and_as_it_was_written(small, text, given, message):
    Path("own.toml").write_text(text)
    with pytest.raises(MrsimError, match=f"^{re.escape(message)}"):
        mrsim.experiment("own.toml", **given)


def test_instances_are_labelled_by_their_arguments():
    class Overdue:
        def __init__(self, k=1.5):
            self._k, self.calls = k, 0

    levels = [Overdue, Overdue(1.1), Overdue(3), NoBackups(), NoBackups()]
    assert [name.removeprefix("backups=") for name in arms({"vary": {"backups": levels}})] == [
        *("Overdue", "Overdue(k=1.1)", "Overdue(k=3)", "NoBackups #1", "NoBackups #2")
    ]


def test_a_table_says_where_it_departs_from_the_heading(small):
    second = {"title": "Reduces", "maps": 3, "input_size": "2GB", "vary": {"reduces": [1, 2]}}
    comparisons = [{"title": "Maps", "vary": MAPS}, second]
    result = small(comparison=comparisons, seeds=1)
    assert [table.title for table in result.tables()] == ["Maps", "Reduces (2 GB, M=3)"]


def test_a_policy_s_state_never_reaches_another_run(small):
    calls = []

    class Once:
        seen = set()  # noqa: RUF012

        def choose(self, view, kind):
            calls.append(view.now)
            new = [task for task in view.running(kind) if task not in Once.seen]
            Once.seen.update(new)
            return new if calls == sorted(calls) else []

    def backups(**seeds):
        return [run["backups"] for run in small(vary={"backups": [Once]}, **seeds).runs]

    assert backups(seeds=2) == backups(seeds=1) + backups(seeds=1, seed=1)
    assert min(backups(seeds=2)) > 0
    assert not Once.seen


def test_a_split_that_was_out_of_reach_for_a_time_is_noted(small):
    down = [{"kind": "crash", "machine": 0, "at_s": 0.2, "duration_s": 40}]
    result = small(replicas=1, seeds=1, arms={"calm": {}, "down": {"faults": down}})
    spec = result.traces["down"].header.spec
    on_m0 = sum(spec.holders(index) == ("m0",) for index in range(spec.maps))
    assert [run["splits_out_of_reach"] for run in result.runs] == [0, on_m0]
    assert result.notes[0].startswith("In 1 of 2 runs every replica of some split was out of reach")


def test_the_made_up_text_has_the_vocabulary_that_is_stated(small, tmp_path):
    text = corpus.write_corpus(tmp_path, 4_000_000, 10_000).read_text()
    assert 9_500 < len(set(text.split())) <= 10_000
    result = small(corpus_words=7, vary=MAPS, seeds=1)
    assert "vocabulary is 7 words" in result.about
    assert result.runs[0]["counters"]["reduce_output_records"] == 7


@pytest.mark.parametrize("name", ["failures", "granularity", "locality", "backups", "combiner"])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("given", [{}, {"maps": "50", "timeout_s": "20"}])
def test_a_named_experiment_leaves_its_seeds_to_the_rule_on_any_backend(name, real, given):
    made = design(*read_file(NAMED / f"{name}.toml", given, SCHEMA), real=real)
    assert made.counts is None
    assert all(comparison.pairs for comparison in made.comparisons)


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"job": "wordcount", "corpus_size": "4kB", "wall_s": 1}, "--wall-s is for emulated"),
        ({"workload": "sort", "real_link": "1MB"}, "--real-link is for other hosts"),
        ({"job": "pagerank", "corpus_size": "4kB"}, "is a chain"),
        ({"workload": "sort", "wall_s": 0}, "cannot be 0"),
        ({"workload": "sort", "by_hand": True, "key": "k", "fail_rate": 1}, "Leave out --by-hand"),
    ],
)
def test_what_real_workers_refuse_is_refused_before_any_is_started(given, says, monkeypatch):
    monkeypatch.setattr("mrsim.experiments.api.Batches", None)
    with pytest.raises(mrsim.MrsimError, match=says):
        mrsim.experiment(backend="tcp", machines=2, vary={"maps": [2, 4]}, **given)
