"""mrsim: MapReduce on a simulated cluster or on real machines, with one scheduler core."""

from importlib import import_module
from typing import Any

from mrsim.usercode import at_import as _at_import  # noqa: F401 (it notes the state of the process)
from mrsim.version import __version__ as __version__

# Names load on first use, so that a worker or `mrsim --help` pays only for what it needs.
# They are for users: mrsim's own modules import each name from its home.
_HOMES = {
    "Chain": "mrsim.jobs.chain",
    "Cluster": "mrsim.cluster.model",
    "Cost": "mrsim.jobs.cost",
    "Csv": "mrsim.formats.tables",
    "Job": "mrsim.jobs.job",
    "JobFailed": "mrsim.runtime.result",
    "Machine": "mrsim.cluster.model",
    "MrsimError": "mrsim.errors",
    "Result": "mrsim.runtime.result",
    "TcpCluster": "mrsim_tcp",
    "Trace": "mrsim.trace",
    "Workload": "mrsim.workloads.model",
    "calibrate": "mrsim.calibration.api",
    "check": "mrsim.checking.api",
    "count": "mrsim.jobs.context",
    "current_task": "mrsim.jobs.context",
    "drive": "mrsim.exploration.debugger.byhand",
    "experiment": "mrsim.experiments.api",
    "explore": "mrsim.exploration.api",
    "faults": "mrsim.faults",
    "grade": "mrsim.grading.grader",
    "load_experiment": "mrsim.experiments.folder",
    "playground": "mrsim.views.playground",
    "plot_pairs": "mrsim.views.pairs",
    "queue": "mrsim.queueing.api",
    "records": "mrsim.datapath.inputs",
    "run": "mrsim.runtime.api",
    "side_file": "mrsim.jobs.context",
    "simulate": "mrsim.runtime.simulation",
    "start_lab": "mrsim.grading.lab",
    "testing": "mrsim.testing",
    "whole_task": "mrsim.jobs.job",
    "write_sample": "mrsim.jobs.samples",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mrsim' has no attribute {name!r}")
    home = import_module(_HOMES[name])
    value = globals()[name] = getattr(home, name, home)  # `faults` is a module itself
    return value


def __dir__() -> list[str]:
    return __all__
