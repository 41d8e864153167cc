"""The `spark` backend: mrsim's data path, with Spark to schedule the tasks and shuffle."""

from mrsim_spark.backend import SparkBackend

__all__ = ["SparkBackend"]
