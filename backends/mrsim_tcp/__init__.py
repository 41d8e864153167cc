"""The `tcp` backend: the core's `Master` and `Worker`, on real processes joined by sockets.

Those two are state machines that do no I/O. This package gives them a clock, a network and disks,
and decides nothing about tasks itself. There are four kinds of process:

    master  --launcher-->  supervisor  -->  worker  -->  runner, runner, ...

The master runs in the user's own process. It starts a supervisor on each machine through a
launcher such as `ssh`. The supervisor starts the worker, and kills, suspends or restarts it when a
fault says so. The worker connects back to the master over TLS, sends heartbeats and serves its map
output. It never runs the user's code: runners do, so that a mapper that hangs or crashes cannot
silence its worker. Each process ends when the pipe from its parent does, so none outlives a master.
A small job's time is mostly these processes' imports, which tests/tcp/test_start_up.py keeps few.

A job has three stages. First each worker downloads the pickled job and its blocks of input from the
master's file server, and reports that it is ready. Then the clock starts: reports from workers go
to the `Master`, and its orders go back. A map leaves its output on its worker's disk. A reduce
fetches its partition from the other workers, and uploads its result to the file server. Last, the
workers drop the job's files and wait for another job.

In a queue, several jobs are at different stages on the same workers, and one clock runs throughout.

A broken connection is never reported to the `Master`. As in the paper and in the simulator, it
learns of a dead worker only because the heartbeats stop.

A workload is emulated by the same processes, less the runners: master/emulation.py says how.

    master/      the master's process          machine/    the other three
    launching/   starting the supervisors      net/        messages, connections and transfers

To follow one map task, read master/loop.py, net/wire.py, machine/job.py and machine/attempt.py.
`testbed.py` is separate: it builds a cluster of network namespaces to test on.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mrsim_tcp.backend import TcpBackend as TcpBackend
    from mrsim_tcp.backend import TcpCluster as TcpCluster

__all__ = ["TcpBackend", "TcpCluster"]


def __getattr__(name: str) -> Any:  # lazily, so that workers do not import the master's modules
    if name not in __all__:
        raise AttributeError(f"module 'mrsim_tcp' has no attribute {name!r}")
    return getattr(import_module("mrsim_tcp.backend"), name)
