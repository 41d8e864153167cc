"""The same scripts under madoop and mrjob give the same records."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import mrsim

pytestmark = pytest.mark.slow

MRJOB = """
from mrjob.job import MRJob

class Words(MRJob):
    def mapper(self, _, line):
        self.increment_counter("seen", "lines")
        for word in line.split():
            yield word, 1

    def reducer(self, word, counts):
        yield word, sum(counts)

    combiner = reducer

Words.run()
"""


def python(*arguments):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([sys.executable, *arguments], check=True, env=os.environ | {"PATH": path})


def records(folder):
    parts = Path(folder).glob("part-*")
    return sorted(line for part in parts for line in part.read_bytes().splitlines())


@pytest.mark.skipif(not find_spec("madoop"), reason="madoop is not installed")
@pytest.mark.parametrize("backend", ["local", "sim", "tcp"])
def test_madoops_example(stream, backend):
    python("-m", "madoop", "--example")
    job = "-input", "example/input", "-mapper", "example/map.py", "-reducer", "example/reduce.py"
    python("-m", "madoop", *job, "-output", "theirs")
    assert len(records("theirs")) == 5
    stream(None, *job, backend=backend)
    assert records("out0") == [line + b"\t" for line in records("theirs")]  # as Hadoop stores them
    stream(None, *job, backend=backend, verbatim=True)
    assert records("out1") == records("theirs")


@pytest.mark.skipif(not find_spec("mrjob"), reason="mrjob is not installed")
@pytest.mark.skipif(not find_spec("pipes"), reason="mrjob does not run on Python 3.13")
def test_an_mrjob_word_count(stream):
    mrsim.write_sample("wordcount", "books")
    Path("books/more.txt").write_text('naïve "quoted" \\ ka\n', "utf-8")
    Path("words.py").write_text(MRJOB)
    local = "-r", "local", "--no-bootstrap-mrjob", "--num-cores", "1"
    python("words.py", "-q", "--no-conf", *local, "--output-dir", "theirs", "books")
    job = [
        word
        for role in ("mapper", "combiner", "reducer")
        for word in (f"-{role}", f"'{sys.executable}' words.py --step-num=0 --{role}")
    ]
    stream(None, "-input", "books", *job, "-numReduceTasks", "2")
    assert len(records("theirs")) > 300
    assert records("out0") == records("theirs")
    assert stream.result.counters["seen.lines"] == 901
