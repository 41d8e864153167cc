"""The `tcp` backend: the same `Master` and `Worker`, on real processes joined by sockets.

    master:   backend -> pool (links to workers) -> session (one job: the Driver, and faults)
                 | a launcher, such as ssh; orders and the key go by standard input
    machine:  keeper -> worker -> runners, one for each attempt that is running the user's code

A keeper stands for the machine: it kills or suspends its worker when a fault says so, and
cleans up when the master is gone. Each process imports only its own modules.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mrsim_tcp.backend import TcpBackend as TcpBackend
    from mrsim_tcp.backend import TcpCluster as TcpCluster

__all__ = ["TcpBackend", "TcpCluster"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mrsim_tcp' has no attribute {name!r}")
    return getattr(import_module("mrsim_tcp.backend"), name)
