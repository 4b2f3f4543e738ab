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
    from scheduler.framework.extension_points import (
        device_order,
        permit,
        post_bind,
        post_filter,
        pre_bind,
        pre_enqueue,
        pre_filter,
        queue_sort,
        try_reserve,
    )
    from scheduler.framework.feeds import feed
    from scheduler.framework.node_array import NodeArray
    from scheduler.framework.nodes import Nodes
    from scheduler.framework.one_node import Node
    from scheduler.framework.plugin import node_filter, scorer
    from scheduler.framework.reasons import Incurable, Unresolvable, Wait
    from scheduler.framework.stateful import Stateful
    from scheduler.model.pod import Pod
    from scheduler.policies.gpu_cards import GpuCards
    from scheduler.policies.gpu_shapes import GpuShapes

__version__ = "0.2.0"

__all__ = [
    "Change",
    "Explanation",
    "GpuCards",
    "GpuShapes",
    "Incurable",
    "InputError",
    "Node",
    "NodeArray",
    "Nodes",
    "Pod",
    "Stateful",
    "Unresolvable",
    "Wait",
    "device_order",
    "explain",
    "feed",
    "node_filter",
    "permit",
    "post_bind",
    "post_filter",
    "pre_bind",
    "pre_enqueue",
    "pre_filter",
    "queue_sort",
    "scorer",
    "try_reserve",
]

# Loaded on first use, so that `tessera --help` does not wait for NumPy.
_MODULE_OF = {
    "Change": "framework.changes",
    "Explanation": "analysis.explain",
    "GpuCards": "policies.gpu_cards",
    "GpuShapes": "policies.gpu_shapes",
    "Incurable": "framework.reasons",
    "InputError": "errors",
    "Node": "framework.one_node",
    "NodeArray": "framework.node_array",
    "Nodes": "framework.nodes",
    "Pod": "model.pod",
    "Stateful": "framework.stateful",
    "Unresolvable": "framework.reasons",
    "Wait": "framework.reasons",
    "device_order": "framework.extension_points",
    "explain": "analysis.explain",
    "feed": "framework.feeds",
    "node_filter": "framework.plugin",
    "permit": "framework.extension_points",
    "post_bind": "framework.extension_points",
    "post_filter": "framework.extension_points",
    "pre_bind": "framework.extension_points",
    "pre_enqueue": "framework.extension_points",
    "pre_filter": "framework.extension_points",
    "queue_sort": "framework.extension_points",
    "scorer": "framework.plugin",
    "try_reserve": "framework.extension_points",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
