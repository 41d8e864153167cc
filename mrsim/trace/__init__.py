"""The record of a run, its rules and its summary."""

from mrsim.trace.rules import Violation, check
from mrsim.trace.summary import Summary, summarise
from mrsim.trace.trace import AttemptRow, Trace

__all__ = ["AttemptRow", "Summary", "Trace", "Violation", "check", "summarise"]
