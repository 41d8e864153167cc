"""Go and Java, wherever a Python coordinator goes."""

import csv
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from grading.bugs import SOLUTIONS, edited
from grading.test_commands import run
from programs.toolchains import each_language, needs_go, needs_java, solution

import mrsim
from mrsim.core import JobSpec, Tick
from mrsim.exploration.programs import save_requests
from mrsim.grading.course.likeness import known_solutions, like_solutions, own_work
from mrsim.grading.lab import find_lab
from mrsim.trace.records import Exchange

slow = pytest.mark.slow
each_lab = pytest.mark.parametrize("lab", ["coordinator", "recovery"])
WRONG = Path(__file__).parents[3] / "shared" / "coordinators" / "wrong"


def edited_go(folder, old, new):
    return edited(folder, "coordinator-go", "coordinator.go", old, new)


@slow
@each_lab
@each_language
def test_the_solution_gets_100(lab, language):
    report = mrsim.grade(lab, solution(language, lab).parent)
    assert ([test.output for test in report.failures], report.doubts) == ([], [])
    assert report.score == 100


@slow
@each_lab
@each_language
def test_the_starter_gets_0_and_is_told_where_to_start(lab, language, tmp_path):
    mrsim.start_lab(lab, tmp_path, language.upper())
    assert not (tmp_path / "coordinator.py").exists()
    report = mrsim.grade(lab, tmp_path)
    assert (report.score, report.doubts) == (0, [])
    assert all(test.output.startswith("Not written yet. Start ") for test in report.tests)


# Each is a bug of that name in shared/coordinators/wrong, and a test that is there for it.
PORTED = {
    "lost_run_no_kill": (
        "if now-a.listed > timeout {\n\t\t\tc.giveUp(a)",
        "if now-a.listed > timeout {\n\t\t\tc.forget(a)",
        "lost-orders",
    ),
    "counters_dropped_on_revoke": (
        "delete(c.commits, attempt.Task)",
        "delete(c.commits, attempt.Task)\ndelete(c.counters, attempt.Task)",
        "any-partition",
    ),
    "failures_maps_only": (
        "if failed.ByUser {",
        "if failed.ByUser && task.Kind == Map {",
        "any-failure",
    ),
    "fetchfailed_first_only": (
        "range report.Outputs {",
        "range report.Outputs[:1] {",
        "any-partition",
    ),
    "old_heartbeat_refreshes": (
        "if beat.Incarnation < w.incarnation {",
        "if beat.Incarnation < w.incarnation {\nw.heard, w.alive = now, true",
        "any-restart",
    ),
}


@slow
@needs_go
@pytest.mark.skipif(not WRONG.is_dir(), reason="needs the shared coordinators")
@pytest.mark.parametrize("name", PORTED)
def test_a_bug_gets_the_same_lesson_as_in_python(name, tmp_path):
    old, new, test = PORTED[name]
    (tmp_path / "py").mkdir()
    shutil.copy(WRONG / f"{name}.py", tmp_path / "py" / "coordinator.py")
    in_python, in_go = (
        mrsim.grade("coordinator", folder, tests=test).tests[0].output.replace(str(folder), ".")
        for folder in (tmp_path / "py", edited_go(tmp_path / "go", old, new))
    )
    assert in_python.startswith("Broken rule: ")
    assert in_go == in_python


@slow
@each_language
def test_a_program_that_does_not_build_gets_the_compilers_message(language, tmp_path):
    source = solution(language)
    text = source.read_text("utf-8").replace("now", "nwo", 1)
    (tmp_path / source.name).write_text(text, "utf-8")
    report = mrsim.grade("coordinator", tmp_path)
    [output] = {test.output for test in report.tests}
    assert re.match(rf"{source.name} does not build\..*\n.*{source.name}:\d+:", output), output
    assert (report.score, report.doubts) == (0, [f"not loadable: {source.name}"])


@slow
@needs_go
@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ("c.running[99] = nil", r"index out of range.*\n +coordinator.go:\d+, in .*onFailed"),
        ("os.Exit(3)", "ended, with status 3"),
        ("for {}", "endless loop"),
        ('for { fmt.Println(strings.Repeat("x", 9999)) }', "floods its log"),
    ],
)
def test_a_fault_costs_only_the_tests_that_meet_it(bad, says, tmp_path):
    edited_go(tmp_path, "if failed.ByUser {", f"if failed.ByUser {{\n{bad}")
    imports = "".join(
        f'import "{name}"\n' for name in ("fmt", "os", "strings") if f"{name}." in bad
    )
    source = tmp_path / "coordinator.go"
    source.write_text(source.read_text().replace("package main\n", f"package main\n{imports}"))
    tests = ["failing-code", "any-failure", "lost-map-output"]
    report = mrsim.grade("coordinator", tmp_path, tests=tests)
    assert [test.passed for test in report.tests] == [False, False, True]
    for test in report.failures:
        assert re.search(says, test.output), test.output


@slow
@needs_go
def test_the_log_is_in_the_lesson_and_the_diagram_and_the_failure_replays(tmp_path):
    edited_go(tmp_path, "c.say(Commit{done.Attempt})", 'println("forgot", done.Attempt.String())')
    report = mrsim.grade("coordinator", tmp_path, tests="map-only")
    assert "The last that your code printed:\n  forgot map-0.1" in report.tests[0].output
    inspections = report.diagram().inspections
    assert [each.printed for each in inspections if each.printed] == ["forgot map-0.1\n"]
    assert not any(each.changes or each.note for each in inspections)
    said = run("lab", "debug", "coordinator", ".", "map-only", cwd=tmp_path, check=True).stdout
    mrsim.start_lab("coordinator", tmp_path / "starter", "go")
    for name in ("mrsim.go", "mrsim_state.go", "go.mod"):
        shutil.copy(tmp_path / "starter" / name, tmp_path)
    again = subprocess.run(said.splitlines()[-1].split(), cwd=tmp_path, capture_output=True)
    assert b"forgot map-0.1" in again.stderr and b'"type":"Run"' in again.stdout


@slow
@needs_java
def test_a_failed_assert_fails_again_in_the_replay_by_hand(tmp_path):
    mrsim.start_lab("coordinator", tmp_path, "java")
    source = tmp_path / "Coordinator.java"
    source.write_text(source.read_text().replace("throw new", 'assert now < 0 : "late"; throw new'))
    said = save_requests(source, JobSpec(maps=1, reduces=0), [Exchange(1.0, Tick())])
    commands = " && ".join(said.splitlines()[-2:])
    again = subprocess.run(commands, shell=True, cwd=tmp_path, capture_output=True, check=True)
    assert b"AssertionError: late" in again.stdout


@slow
@needs_go
def test_a_coordinator_that_cannot_be_copied_is_searched_by_replay(tmp_path):
    source = edited_go(tmp_path, *PORTED["lost_run_no_kill"][:2]) / "coordinator.go"
    copied = mrsim.explore(source, kinds="drop", samples=0)
    text = source.read_text().replace("job      Job", "job Job\nf func()")
    source.write_text(text.replace("job:      job,", "job: job, f: func() {},"))
    replayed = mrsim.explore(source, kinds="drop", samples=0)
    assert (copied.notes, len(replayed.notes)) == ([], 1)
    assert copied.counterexample.trace and str(replayed.counterexample) == str(
        copied.counterexample
    )


@slow
@needs_go
def test_a_bug_is_shown_though_maps_have_a_random_order(tmp_path):
    edited(tmp_path, "recovery-go", "coordinator.go", "t.listed < overdue", "false")
    found = mrsim.explore(tmp_path / "coordinator.go", kinds="drop", samples=0).counterexample
    assert found.rule == "unlisted" and found.trace


@slow
@each_language
def test_it_runs_a_real_job_on_tcp(language):
    job, lines = SOLUTIONS / "jobs" / "wordcount.py", SOLUTIONS / "jobs" / "sort.py"
    shape = {"maps": 4, "reduces": 2}
    real = mrsim.run(job, lines, backend="tcp", machines=2, coordinator=solution(language), **shape)
    assert sorted(real.pairs()) == sorted(mrsim.run(job, lines, **shape).pairs()) != []


@each_lab
@pytest.mark.parametrize("language", ["go", "java"])
def test_a_copy_is_noticed_and_the_starter_is_not(lab, language, tmp_path):
    found, source = find_lab(lab), solution(language, lab)
    mrsim.start_lab(lab, tmp_path, language)
    assert own_work(tmp_path, found) == set()
    renamed = re.sub(r"\b(now|beat|job)\b", r"my_\1", source.read_text("utf-8"))
    (tmp_path / source.name).write_text(renamed, "utf-8")
    notes = like_solutions(own_work(tmp_path, found), known_solutions(found))
    assert notes == [f"100% like the reference solution `{lab}-{language}`"]


@slow
@needs_go
@needs_java
def test_a_class_may_mix_languages_and_hand_in_only_their_own_files(tmp_path):
    lab, uploads = tmp_path / "short", tmp_path / "class"
    shutil.copytree(find_lab("coordinator").folder, lab)
    with (lab / "suite.py").open("a") as suite:
        suite.write("\ndel lab.tests[1:]\n")
    mrsim.start_lab("coordinator", uploads / "switched")
    shutil.copy(solution("go"), uploads / "switched")
    shutil.copy(solution("go"), uploads / "switched" / "coordinator (1).go")
    as_notepad_saves = solution("java").read_text("utf-8").replace("\n", "\r\n").encode("utf-8-sig")
    (uploads / "kim_12_34_Coordinator-1.java").write_bytes(as_notepad_saves)
    shutil.copytree(SOLUTIONS / "coordinator", uploads / "both")
    shutil.copy(solution("go"), uploads / "both")
    run(
        "lab", "class", lab, uploads, "-o", "grades.csv", "--processes", 1, cwd=tmp_path, check=True
    )
    with (tmp_path / "grades.csv").open(encoding="utf-8-sig") as file:
        rows = {row["submission"]: row for row in csv.DictReader(file)}
    assert {name: row["score"] for name, row in rows.items()} == dict.fromkeys(
        ["both", "kim_12", "switched"], "3"
    )
    assert rows["both"]["check_by_hand"].count("graded coordinator.py, and not coordinator.go") == 1
    assert "graded" not in rows["switched"]["check_by_hand"]
