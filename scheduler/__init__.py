"""Tessera, a Kubernetes scheduler.

Its public Python API is the names below, and those that `scheduler.lab` and `scheduler.testing`
export.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scheduler.analysis.explain import Explanation, explain
    from scheduler.errors import InputError
    from scheduler.framework.changes import Change
    from scheduler.framework.node_array import NodeArray
    from scheduler.framework.nodes import Nodes
    from scheduler.framework.one_node import Node
    from scheduler.framework.plugin import Incurable, Unresolvable, node_filter, scorer
    from scheduler.framework.stateful import Stateful
    from scheduler.model.pod import Pod
    from scheduler.policies.gpu_cards import GpuCards

__all__ = [
    "Change",
    "Explanation",
    "GpuCards",
    "Incurable",
    "InputError",
    "Node",
    "NodeArray",
    "Nodes",
    "Pod",
    "Stateful",
    "Unresolvable",
    "explain",
    "node_filter",
    "scorer",
]

# Loaded on first use, so that `tessera --help` does not wait for NumPy.
_MODULE_OF = {
    "Change": "framework.changes",
    "Explanation": "analysis.explain",
    "GpuCards": "policies.gpu_cards",
    "Incurable": "framework.plugin",
    "InputError": "errors",
    "Node": "framework.one_node",
    "NodeArray": "framework.node_array",
    "Nodes": "framework.nodes",
    "Pod": "model.pod",
    "Stateful": "framework.stateful",
    "Unresolvable": "framework.plugin",
    "explain": "analysis.explain",
    "node_filter": "framework.plugin",
    "scorer": "framework.plugin",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
