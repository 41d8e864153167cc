"""The `sim` backend: users' functions run on real data, and SimPy models only the time."""

from mrsim_sim.backend import SimBackend

__all__ = ["SimBackend"]
