"""However a master ends, it leaves nothing behind but a checkpoint, which can be resumed."""

import os
import pickle
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mrsim_tcp.exits import NO_FOLDER
from mrsim_tcp.launching.launch import SUPERVISOR
from tcp.leftovers import environment, eventually, leftovers, processes

import mrsim
from mrsim.core.master import Master
from mrsim.system.children import module_command
from mrsim.trace.records import Ended, WorkerFailed
from mrsim.trace.replay import replay

posix = pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")


@posix
@pytest.mark.parametrize(
    "signals",
    [
        ["SIGINT"],
        pytest.param(["SIGINT", "SIGINT"], marks=pytest.mark.slow),
        pytest.param(["SIGTERM"], marks=pytest.mark.slow),
        ["SIGKILL"],
    ],
    ids="-".join,
)
def test_nothing_is_left_after_a_signal_not_even_a_suspended_worker(shell, signals):
    master = shell.start_job("--machines", 2)
    shell.wait_half_way()
    processes(shell.tmpdir, "worker")[0].suspend()
    for name in signals:
        os.killpg(master.pid, getattr(signal, name))  # as a terminal does
        assert eventually(lambda: len(processes(shell.tmpdir, "worker")) < 2)
    code, errors = shell.ended(master)
    assert code != 0 and "Traceback" not in errors and not shell.output.exists()
    shell.assert_clean()


INVITATION = pickle.dumps({"scratch": "file", "folder": "f", "keep": False})


@pytest.mark.parametrize("orders", [b"", INVITATION[:20], INVITATION], ids=["none", "cut", "whole"])
def test_a_supervisor_that_cannot_begin_leaves_no_worker(shell, orders):
    (shell.folder / "file").touch()
    errors, place = shell.folder / "errors", {"env": environment(shell.tmpdir), "cwd": shell.folder}
    with errors.open("wb") as file:  # not a pipe, whose reader would wait for the worker
        supervisor = subprocess.run(module_command(SUPERVISOR), input=orders, stderr=file, **place)
    assert leftovers(shell.tmpdir, patience_s=0) == []
    assert "Traceback" not in errors.read_text()
    assert supervisor.returncode == NO_FOLDER * ("Choose another --scratch" in errors.read_text())


def test_a_process_that_is_left_is_described(shell):
    shell.start(python=("-c", "import time; time.sleep(60)"))
    (left,) = eventually(lambda: leftovers(shell.tmpdir, patience_s=0))
    assert "time.sleep(60)" in left and f"s old, child of {os.getpid()} " in left


@posix
@pytest.mark.slow
def test_ctrl_c_says_how_to_go_on(shell):
    master = shell.start_job("--machines", 1, "--checkpoint", saved := shell.folder / "saved")
    shell.wait_half_way()
    master.send_signal(signal.SIGINT)
    assert f"--resume {saved.resolve()}" in shell.ended(master)[1]
    shell.assert_clean()


def test_a_resumed_job_adopts_the_finished_maps_and_cleans_up(shell):
    saved = shell.folder / "saved"
    master = shell.start_job("--machines", 2, "--checkpoint", saved)
    shell.wait_half_way()
    with pytest.raises(mrsim.MrsimError, match="still running"):
        mrsim.run(shell.job, shell.input, backend="tcp", resume=saved)
    master.kill()
    shell.assert_clean()
    assert len(list(saved.rglob("map-output"))) == 4 and not shell.output.exists()
    shell.release()
    trace = shell.assert_right(shell.start_job("--machines", 2, "--resume", saved))
    adopted = {name for name, row in trace.attempts().items() if row.counts and "e1" not in name}
    assert adopted == {f"map-{index}.1" for index in range(4)} and replay(trace, Master)
    assert not saved.exists()
    shell.assert_clean()


@pytest.mark.slow
def test_a_few_rounds_of_the_soak():
    soak = Path(__file__).with_name("soak.py")
    subprocess.run([sys.executable, soak, "--rounds", "4"], check=True, timeout=300)


@posix
@pytest.mark.slow
def test_a_master_that_was_suspended_blames_no_worker(shell):
    master = shell.start_job("--timeout-s", 1.5, "--stall-s", 1.5)
    shell.wait_half_way()
    master.send_signal(signal.SIGSTOP)
    time.sleep(2)
    master.send_signal(signal.SIGCONT)
    shell.release()
    assert not list(shell.assert_right(master).of(WorkerFailed))


@posix
@pytest.mark.slow
def test_many_maps_and_reduces_need_few_descriptors(shell):
    shell.input.write_text("".join(f"0 {' '.join(map(str, range(99)))}\n" for _ in range(300)))
    few = ["sh", "-c", 'ulimit -n 48 && exec "$@"', "sh"]
    master = shell.start_job("--machines", 3, "--maps", 300, "--reduces", 60, prefix=few)
    code, errors = shell.ended(master)
    assert code == 0
    assert re.fullmatch(r"(map-\d printed:\n  read .*\n){5}More tasks printed.*\n", errors)
    trace = mrsim.Trace.load(shell.trace)
    assert trace.end.counters["reduce_input_records"] == 300 * 99
    assert not any(ended.outcome == "failed" for ended in trace.of(Ended))


@posix
@pytest.mark.parametrize(
    ("command", "signals"),
    [
        ("run", ["SIGKILL"]),
        pytest.param("experiment", ["SIGKILL"], marks=pytest.mark.slow),
        pytest.param("experiment", ["SIGINT"] * 20, marks=pytest.mark.slow),
    ],
)
def test_a_simulation_leaves_nothing_either(shell, command, signals):
    if command == "run":
        process = shell.start("run", shell.job, shell.input, "-o", shell.output)
    else:
        process = shell.start(command, "--job", shell.job, "--input", shell.input, "--processes", 2)
    assert eventually(lambda: len(list(shell.tmpdir.rglob("mrsim-*"))) >= 2)
    for name in signals:
        process.send_signal(getattr(signal, name))
        time.sleep(0.002)
    code, errors = shell.ended(process)
    assert code != 0 and "Traceback" not in errors
    shell.assert_clean()
