import json
import subprocess
import sys

import pytest

import mrsim

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dask():
    """A real scheduler and two worker processes, on loopback."""
    distributed = pytest.importorskip("distributed", reason='needs pip install "mrsim[dask]"')
    where = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **where) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_the_command_spreads_over_both_workers_with_the_same_results(dask, tmp_path):
    command = [sys.executable, "-m", "mrsim", "experiment", "combiner", "--seeds", "4", "--json"]
    command += ["--fail-rate", "0.2", "--scheduler", dask.scheduler.address]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    here = mrsim.experiment("combiner", seeds=4, fail_rate=0.2, processes=1)
    assert json.loads(done.stdout)["runs"] == here.runs
    executed = dask.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(executed) == 2
    assert min(executed.values()) > 0


def test_a_clients_executor_takes_a_lambda(dask, small):
    design = {"job": mrsim.Job(lambda _, line: [(line[0], 1)]), "vary": {"fail_rate": [0, 0.5]}}
    assert small(**design, executor=dask.get_executor()).runs == small(**design).runs


def test_a_mistyped_address_gets_a_message(dask, small):
    with pytest.raises(mrsim.MrsimError, match="Cannot reach a Dask scheduler"):
        small(scheduler=dask.scheduler.address.replace("tcp", "tpc"))


def test_a_mappers_error_comes_back_from_a_worker(dask, small):
    with pytest.raises(mrsim.JobFailed, match="ZeroDivisionError"):
        small(job=mrsim.Job(lambda _, line: [(1 / 0, 1)]), scheduler=dask.scheduler.address)
