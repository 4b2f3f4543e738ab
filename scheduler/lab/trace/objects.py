"""A trace's nodes and pods as the objects that the engine schedules."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import msgspec
from msgspec import structs

from scheduler.lab.trace.entries import GROUP_LABEL, MIB, Amounts, TraceNode, TracePod
from scheduler.model import kinds, wire
from scheduler.model.groupings import ControllerSelector
from scheduler.model.node import Node
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector
from scheduler.model.sharing import read_only
from scheduler.model.syntax import MAX_INT32
from scheduler.policies.gpu_cards import GPU, MODEL, WHOLE
from scheduler.sim.objects import Pair

_PODS_PER_NODE = 10_000
_OWNER = kinds.REPLICA_SET


def cluster_objects(nodes: Iterable[TraceNode], pods: Iterable[TracePod]) -> Iterator[Pair]:
    """The nodes, and a ReplicaSet for each group, by which the default scorers spread its pods."""
    # By name, as an API server lists them, so that a seed draws the same nodes live.
    for node in sorted(nodes):
        yield kinds.NODE, _node_record(node)
    for namespace, group in dict.fromkeys((pod.namespace, pod.group) for pod in pods if pod.group):
        selector = Selector.of_labels({GROUP_LABEL: group})
        yield _OWNER, ControllerSelector(f"{namespace}/{group}", selector)


def pod_records(pods: Iterable[TracePod]) -> Iterator[Pod]:
    """Pods that are alike share their spec and labels, so the engine takes them for replicas."""
    template, shared = cache(_template), cache(lambda pairs: read_only(dict(pairs)))
    for i, pod in enumerate(pods):
        size = pod.cpu, pod.memory, pod.gpu, pod.resources
        yield structs.replace(
            template(*size, pod.models, pod.namespace, pod.priority, pod.group, pod.max_per_node),
            name=pod.name,
            uid=str(i),
            labels=shared((*pod.labels, (GROUP_LABEL, pod.group)) if pod.group else pod.labels),
            annotations=shared(pod.annotations),
        )


def _node_record(node: TraceNode) -> Node:
    room = {"cpu": node.cpu, "memory": round(node.memory * MIB), GPU: node.cards * WHOLE}
    room |= {"pods": _PODS_PER_NODE, **dict(node.resources)}
    labels = {HOSTNAME: node.name, MODEL: node.model, **dict(node.labels)}
    return Node(node.name, labels, (), False, room, {}, annotations=dict(node.annotations))


def _template(
    cpu: int,
    memory: float,
    gpu: int,
    resources: Amounts,
    models: tuple[str, ...],
    namespace: str,
    priority: int,
    group: str,
    max_per_node: int | None,
) -> Pod:
    requests = {"cpu": f"{cpu}m", "memory": round(memory * MIB), GPU: gpu, **dict(resources)}
    metadata: dict[str, Any] = {"namespace": namespace}
    spec: dict[str, Any] = {"containers": [{"resources": {"requests": requests}}]}
    spec["priority"] = priority
    if models:
        term = {"matchExpressions": [{"key": MODEL, "operator": "In", "values": models}]}
        spec["affinity"] = {"nodeAffinity": {wire.REQUIRED: {"nodeSelectorTerms": [term]}}}
    if group:
        owner = {"apiVersion": _OWNER.api_version, "kind": _OWNER.name, "name": group}
        metadata["ownerReferences"] = [{**owner, "controller": True}]
    if max_per_node:
        spec["topologySpreadConstraints"] = [_at_most(max_per_node, group)]
    return kinds.POD.read(msgspec.convert({"metadata": metadata, "spec": spec}, wire.Pod))


def _at_most(limit: int, group: str) -> dict[str, Any]:
    """With fewer nodes than `minDomains`, skew is measured from 0, so `maxSkew` is a plain cap."""
    return {
        "topologyKey": HOSTNAME,
        "labelSelector": {"matchLabels": {GROUP_LABEL: group}},
        "maxSkew": limit,
        "minDomains": MAX_INT32,
        "whenUnsatisfiable": "DoNotSchedule",
    }
