"""The ways in which people hand a job over."""

import asyncio

import pytest

import mrsim
from mrsim.trace.records import Ended


def test_a_closure_under_a_running_event_loop(cluster):
    async def main(factor):
        job = mrsim.Job(lambda key, value: [("k", value * factor)], lambda k, v: [(k, sum(v))])
        return list(mrsim.run(job, mrsim.records([1, 2]), backend=cluster).pairs())

    assert asyncio.run(main(10)) == [("k", 30)]


def test_a_script_with_no_main_guard_and_a_chain_that_shares_its_workers(shell):
    (script := shell.folder / "script.py").write_text(
        "import os, mrsim\n"
        "first = mrsim.Job(lambda key, value: [(key, os.getppid())])\n"
        "second = mrsim.Job(lambda key, value: [(key, value == os.getppid())])\n"
        "chain = mrsim.Chain.of(first, second)\n"
        "print(list(mrsim.run(chain, mrsim.records([1]), backend='tcp', machines=1).pairs()))\n"
    )
    assert shell.start(python=[script]).communicate() == ("[(0, True)]\n", "")
    shell.assert_clean()


def test_a_helper_module_travels_with_the_job_file(cluster, tmp_path):
    (tmp_path / "tcp_helper.py").write_text("def double(n):\n    return 2 * n\n")
    (tmp_path / "job.py").write_text(
        "import os, tcp_helper\nos.remove(tcp_helper.__file__)\n"
        "def mapper(key, value):\n    yield key, tcp_helper.double(value)\n"
    )
    result = mrsim.run(tmp_path / "job.py", mrsim.records([21]), backend=cluster)
    assert list(result.pairs()) == [(0, 42)]


@pytest.mark.slow
def test_a_lambda_from_a_notebook_cell(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        "import mrsim\nstop = {'the'}\nwords = lambda k, v: [(w, 1) for w in {*v.split()} - stop]",
        "job = mrsim.Job(words, lambda key, values: [(key, sum(values))])\n"
        "result = mrsim.run(job, mrsim.records(['the cat', 'a cat']), backend='tcp', maps=2)\n"
        "print(list(result.pairs()))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[1].outputs[-1].text == "[('a', 1), ('cat', 2)]\n"


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_listener_that_stops_a_job_costs_no_worker_its_connection(cluster, stop):
    def listen(record):
        if isinstance(record, Ended):
            raise stop

    job, data = mrsim.Job(lambda key, value: [(key, value)]), mrsim.records(range(6))
    mrsim.run(job, data, backend=cluster)
    workers = cluster._running.pool.workers
    before = dict(workers)
    with pytest.raises(stop):
        mrsim.run(job, data, backend=cluster, listeners=[listen])
    assert workers == before
