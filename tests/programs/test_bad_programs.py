"""Programs that break the protocol. They are Python scripts, so these tests need no toolchain."""

import json
import os
import sys

import psutil
import pytest

import mrsim
from mrsim import MrsimError
from mrsim.core import JobSpec, Tick
from mrsim.grading.course.classroom import grade_upload
from mrsim.grading.course.uploads import Upload
from mrsim.programs import process
from mrsim.programs.master import CoordinatorProgram

slow = pytest.mark.slow

SCRIPT = """
import json, os, sys, time
for line in sys.stdin:
    request = json.loads(line)
    if request["type"] == "Hello":
        print(json.dumps({{"version": {version}}}), flush=True)
    elif request["type"] == "Handle" and request["now"] > 0:
        {bad}
        sys.stdout.flush()
    else:
        print("{{}}", flush=True)
"""


def program(folder, bad, version=1):
    (folder / "mine.py").write_text(SCRIPT.format(bad=bad, version=version))
    (folder / "coordinator.toml").write_text(f"run = {json.dumps([sys.executable, 'mine.py'])}")
    return folder / "coordinator.toml"


def answering(*commands):
    return f"print({json.dumps({'commands': commands})!r})"


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ("print('got here')", r"(?s)not JSON.*standard error.*\"Tick\".*It printed: got here"),
        ("print()", "It printed: an empty line"),
        ("print(42)", r"(?s)no answer.*It printed: 42"),
        ("sys.stdout.buffer.write(b'\\xff\\n')", "not JSON"),
        (answering({"type": "Launch"}), r"(?s)'Launch'.*commands are Run, .*It printed: .*Launch"),
        (answering({"type": "Commit"}), "missing required field `attempt`"),
        (answering({"type": "Commit", "attempt": [["map", 0], 1, 0]}), "Expected `object`"),
        ("sys.exit('no luck')", r"(?s)ended, with status 1.*Its log ends:\nno luck"),
        ("while True: print('more')", "It printed: more"),
        pytest.param("while True: print(end='x' * 10**5)", "floods its output", marks=slow),
        pytest.param("while True: os.write(2, b'x' * 10**4)", "floods its log", marks=slow),
        pytest.param("while True: pass", "no answer in 0.5 s of CPU time", marks=slow),
        pytest.param("time.sleep(999)", "waits, and gives no answer", marks=slow),
        pytest.param("print(end='{}')", "with a newline and flush", marks=slow),
    ],
)
def test_the_message_names_the_cause_and_the_next_job_is_served(bad, says, tmp_path):
    make, job = CoordinatorProgram(program(tmp_path, bad), 0.5), JobSpec(maps=1, reduces=0)
    with pytest.raises(MrsimError, match=says) as raised:
        make(job).handle(1.0, Tick())
    assert len(str(raised.value)) < 3000
    assert make(job).handle(0.0, Tick()) == []


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says whether a program is asleep")
def test_a_program_that_has_hung_is_not_waited_for_as_long_again(tmp_path, monkeypatch):
    idle_looks, activity = [], process._activity

    def look(pid):
        cpu_s, runnable = activity(pid)
        idle_looks.clear() if runnable else idle_looks.append(pid)  # it may wait long for a core
        return cpu_s, runnable

    monkeypatch.setattr(process, "_activity", look)
    make, job = CoordinatorProgram(program(tmp_path, "time.sleep(999)")), JobSpec(maps=1, reduces=0)
    for least in (process.IDLE_LOOKS, process.IDLE_LOOKS_AGAIN, process.IDLE_LOOKS_AGAIN):
        master = make(job)
        assert master.handle(0.0, Tick()) == []
        idle_looks.clear()
        with pytest.raises(MrsimError, match="waits, and gives no answer"):
            master.handle(1.0, Tick())
        assert least < len(idle_looks) < least + 12


@slow
def test_a_program_that_has_looped_gets_less_time_and_is_still_served(tmp_path):
    make = CoordinatorProgram(program(tmp_path, "while True: pass"), 1.0)
    job, limits_s = JobSpec(maps=1, reduces=0), []
    for says in ("in 1 s of CPU time", "in time, again"):
        master = make(job)
        assert master.handle(0.0, Tick()) == []
        limits_s.append(master.process._limits[0])
        with pytest.raises(MrsimError, match=says):
            master.handle(1.0, Tick())
    assert 0.1 <= limits_s[1] < limits_s[0]


def test_an_error_shows_no_field_that_the_event_lacks(tmp_path):
    bad = "print(json.dumps({'error': 'no'} if request['event']['type'] == 'Done' else {}))"
    attempt = {"task": {"kind": "map", "index": 0}, "number": 1, "epoch": 0}
    start = answering({"type": "Run", "worker": "m0", "attempt": attempt})
    file = program(tmp_path, f"{start} if (n := globals().get('n', 0) + 1) == 1 else {bad}")
    said = str(mrsim.drive(file, machines=1, maps=1, reduces=0).finish())
    assert "was handling Done(worker='m0'" in said and "UNSET" not in said


def test_the_log_comes_with_the_event_that_caused_it(tmp_path, capsys):
    make = CoordinatorProgram(
        program(tmp_path, "print(request['now'], file=sys.stderr); print('{}')")
    )
    master = make(JobSpec(maps=1, reduces=0))
    for now, log in (100.25, "100.25\n"), (0.0, ""), (2.0, "2.0\n"):
        master.handle(now, Tick())
        assert capsys.readouterr().err == log


def test_one_process_serves_many_jobs_but_no_successor_and_ends_when_unused(tmp_path):
    make = CoordinatorProgram(program(tmp_path, "print(json.dumps({'error': str(os.getpid())}))"))
    pids = []
    for epoch in (0, 0, 1):
        try:
            make(JobSpec(maps=1, reduces=0, epoch=epoch)).handle(1.0, Tick())
        except MrsimError as error:
            pids.append(int(str(error)))
    assert pids[0] == pids[1] != pids[2]
    processes = list(map(psutil.Process, pids))
    del make
    assert psutil.wait_procs(processes, timeout=30)[1] == []


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "missing required field `run`"),
        ("run = ''", "`run` is empty"),
        ("run = node x.js", 'such as run = "node'),
        ("run = 'no-such-runtime x'", "no `no-such-runtime` on the PATH"),
        ("\ufeffrun = './absent'\r\n", "./absent is no executable file"),
        (r"""run = '"./my bin\a#1" x'""", r"\./my bin\\a#1 is no executable file"),
        (r"run = './bin\absent'", r"\./bin\\absent is no executable file"),
        ("run = 'node \"x.js'", "No closing quotation"),
    ],
)
def test_a_bad_recipe(text, says, tmp_path):
    (tmp_path / "coordinator.toml").write_text(text, "utf-8")
    with pytest.raises(MrsimError, match=says):
        mrsim.explore(tmp_path / "coordinator.toml")


@slow
def test_a_recipe_is_left_to_check_by_hand_since_it_can_run_anything(tmp_path):
    program(tmp_path, "pass", version=2)
    grade = grade_upload("coordinator", "hush", Upload("kim", [("", tmp_path)]))
    assert "coordinator.toml names the command that was graded" in grade.to_check()


def test_another_version_is_refused(tmp_path):
    with pytest.raises(MrsimError, match=r'answer Hello with \{"version": 1\}'):
        mrsim.explore(program(tmp_path, "pass", version=2))


def test_a_search_stops_at_once_when_the_program_does(tmp_path):
    with pytest.raises(MrsimError, match="ended, with status 3"):
        mrsim.explore(program(tmp_path, "sys.exit(3)"))


@pytest.mark.parametrize(("language", "says"), [("go", "golang-go"), ("java", "Install a JDK")])
def test_a_missing_toolchain_is_named_and_gives_no_grade(language, says, tmp_path, monkeypatch):
    mrsim.start_lab("coordinator", tmp_path, language)
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(MrsimError, match=says):
        mrsim.grade("coordinator", tmp_path)


def test_a_lab_with_no_such_starter_says_what_it_has(tmp_path):
    with pytest.raises(MrsimError, match=r"jobs has no starter in 'go'\. It has: python\."):
        mrsim.start_lab("jobs", tmp_path, "go")
    with pytest.raises(MrsimError, match="It has: python, go, java"):
        mrsim.start_lab("recovery", tmp_path, "rust")
    assert list(tmp_path.iterdir()) == []
