"""Clusters, block placement and fault schedules: plain data for any backend."""

from mrsim.cluster import faults

__all__ = ["faults"]
