"""A workload from a table of nodes and a table of pods."""

from scheduler.lab.trace.entries import TraceNode, TracePod
from scheduler.lab.trace.workload import Trace

__all__ = ["Trace", "TraceNode", "TracePod"]
