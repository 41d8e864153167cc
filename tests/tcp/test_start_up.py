"""What keeps a small job quick: each process loads little, and they all load at the same time."""

import os
import subprocess
import sys

import pytest
from tcp.leftovers import eventually, leftovers, processes

SLOW_LIBRARIES = {"cryptography", "importlib.metadata", "numpy", "psutil", "rich", "typer"}
SELDOM_USED = {"difflib", "tomllib", "mrsim.datapath.custom", "mrsim.trace.explain"}
ALL_BUT_THE_BASICS = {"asyncio", "dataclasses", "msgspec", "mrsim.core", "mrsim.settings"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("launching.head_start", ALL_BUT_THE_BASICS),
        ("machine.supervisor", ALL_BUT_THE_BASICS),
        ("machine.worker", {"cloudpickle", "mrsim.datapath.tasks", "mrsim.settings"}),
    ],
)
def test_a_process_loads_only_what_it_needs(module, unwanted):
    code = f"import sys, mrsim_tcp.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert (SLOW_LIBRARIES | SELDOM_USED | unwanted) & set(loaded) == set()


def test_a_runner_has_loaded_little_even_by_its_reduce(shell):
    """From a new process: if an earlier test has seeded NumPy, this one's jobs need it."""
    shell.job.write_text(
        "import gc, sys\n"
        "def mapper(key, line):\n    yield 'key', 1\n"
        "def reducer(key, values):\n    yield str(gc.isenabled()), ' '.join(sys.modules)\n"
    )
    assert shell.ended(shell.start_job("--machines", 1)) == (0, "")
    collects, *loaded = output_of(shell).split()
    unwanted = SLOW_LIBRARIES | SELDOM_USED | {"asyncio", "ssl", "mrsim.core", "mrsim.trace"}
    assert collects == "True" and "mrsim.datapath.tasks" in loaded
    assert unwanted & set(loaded) == set()


def output_of(shell):
    return "".join(part.read_text() for part in shell.output.glob("part-*"))


# The job does not spell the variable's name, so it reaches a worker only by being inherited.
JOB = """
import os, psutil
EARLY = [child.pid for child in psutil.Process().children(recursive=True)]
{more}
def mapper(key, line):
    above = [process.pid for process in psutil.Process().parents()]
    yield "early" if set(above) & set(EARLY) else "late", os.getenv(os.name * 2, "unset")
"""


@pytest.mark.parametrize(
    ("more", "line"),
    [("", "early\tunset"), ("os.environ[os.name * 2] = 'set'", "late\tset")],
    ids=["usual", "the job changes the environment"],
)
def test_workers_start_before_the_job_is_loaded_unless_that_would_show(shell, more, line):
    shell.job.write_text(JOB.format(more=more))
    assert shell.ended(shell.start_job("--machines=1")) == (0, "")
    assert set(output_of(shell).splitlines()) == {line}
    shell.assert_clean()


def test_workers_that_started_early_end_with_a_command_that_is_refused(shell):
    code, errors = shell.ended(shell.start_job("--machines", "two"))
    assert code and "--machines" in errors and "Traceback" not in errors
    assert leftovers(shell.tmpdir, patience_s=0) == []


# The master dies at once, and its fork lives until it is released.
FORKS = """
import os, time
if os.fork() == 0:
    while not os.path.exists({gate!r}):
        time.sleep(0.02)
os._exit(1)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_job_file_that_forks_does_not_keep_early_workers_alive(shell):
    shell.job.write_text(FORKS.format(gate=str(shell.gate)))
    master = shell.start_job()
    try:
        assert master.wait(90) == 1
        assert eventually(lambda: not processes(shell.tmpdir, "supervisor"))
    finally:
        shell.release()
    assert shell.ended(master) == (1, "")
    shell.assert_clean()
