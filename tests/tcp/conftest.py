import subprocess
import sys

import pytest
from tcp.leftovers import environment, eventually, leftovers

import mrsim
from mrsim.trace import check

# Maps past the fourth wait for the file `go`, so that a test can act in mid-job at its own pace.
GATED = """
import os, time

def mapper(key, line):
    while int(line.split()[0]) >= 4 and not os.path.exists({gate!r}):
        time.sleep(0.02)
    print("read", line)
    for word in line.split()[1:]:
        yield word, 1

def reducer(key, values):
    yield key, sum(values)
"""


class Shell:
    """Runs `mrsim` in a folder of its own, on a job that stops half-way until it is released."""

    def __init__(self, folder):
        self.folder, self.tmpdir, self.gate = folder, folder / "tmp", folder / "go"
        self.tmpdir.mkdir()
        self.job, self.input = folder / "job.py", folder / "input.txt"
        self.output, self.trace = folder / "out", folder / "trace.jsonl"
        self.job.write_text(GATED.format(gate=str(self.gate)))
        self.input.write_text("".join(f"{n} cat w{n % 2}\n" for n in range(8)))
        self.started = []

    def start(self, *arguments, prefix=(), python=("-m", "mrsim")):
        process = subprocess.Popen(
            [*prefix, sys.executable, *python, *map(str, arguments)],
            env=environment(self.tmpdir),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def start_job(self, *options, **how):
        usual = ["--backend", "tcp", "--maps", 8, "--reduces", 2, "--trace", self.trace]
        return self.start("run", self.job, self.input, "-o", self.output, *usual, *options, **how)

    def wait_for(self, text, times=1):
        assert eventually(
            lambda: self.trace.exists() and self.trace.read_text().count(text) >= times
        )

    def wait_half_way(self):
        self.wait_for('"type":"committed"', 4)

    def release(self):
        self.gate.touch()

    def ended(self, process):
        """Its exit code and what it wrote to standard error."""
        _, errors = process.communicate(timeout=90)
        return process.returncode, errors

    def assert_right(self, master):
        assert self.ended(master)[0] == 0
        lines = [
            line for part in self.output.glob("part-*") for line in part.read_text().split("\n")
        ]
        assert sorted(filter(None, lines)) == ["cat\t8", "w0\t4", "w1\t4"]
        trace = mrsim.Trace.load(self.trace)
        assert check(trace) == []
        return trace

    def assert_clean(self):
        assert leftovers(self.tmpdir) == []


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    for process in shell.started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def cluster():
    with mrsim.TcpCluster(machines=2, map_slots=1, reduce_slots=1) as cluster:
        yield cluster
