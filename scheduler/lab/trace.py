"""A workload from two CSV files in the columns of the openb trace."""

import logging
import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from scheduler.lab.scenario import Scenario, Timing
from scheduler.loader.formats.sheets import Row, read_sheet
from scheduler.model import kinds, wire
from scheduler.model.node import Node
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU, MAX_CARDS, MODEL, WHOLE

logger = logging.getLogger(__name__)

_SIZE = ("cpu_milli", "memory_mib")
_POD_COLUMNS = (
    *("name", "num_gpu", "gpu_milli", "gpu_spec", "qos", "pod_phase"),
    *("creation_time", "deletion_time", "scheduled_time"),
)
_MIB = 2**20
_PODS_PER_NODE = 10_000


class TraceNode(NamedTuple):
    name: str
    cpu: int
    memory: int
    cards: int
    model: str


class TracePod(NamedTuple):
    name: str
    cpu: int
    memory: int
    gpu: int
    models: tuple[str, ...]
    arrival: float
    lifetime: float


@dataclass(frozen=True)
class Trace:
    title: str
    nodes: list[TraceNode]
    pods: list[TracePod]

    @classmethod
    def read(cls, nodes: Path, pods: Path, *, timed: bool) -> "Trace":
        """Times are read only for a replay, so that a fill does not depend on their format."""
        by_name: dict[str, TraceNode] = {}
        for i, row in enumerate(read_sheet(nodes, _SIZE, ("sn", "gpu", "model"))):
            node = _read_node(row, f"node-{i}")
            if by_name.setdefault(node.name, node) is not node:
                raise row.error("sn", f"{node.name} appears twice")
        rows = read_sheet(pods, (*_SIZE, "creation_time") if timed else _SIZE, _POD_COLUMNS)
        read = [_read_pod(row, f"pod-{i}", timed=timed) for i, row in enumerate(rows)]
        _warn_of_misfits(rows, read, {node._replace(name="") for node in by_name.values()})
        return cls(f"{pods.name} on {nodes.name}", list(by_name.values()), read)

    def describe(self) -> str:
        cards = sum(node.cards for node in self.nodes)
        return f"{self.title}: {len(self.pods):,} pods, {len(self.nodes):,} nodes, {cards:,} GPUs"

    def contents(self) -> object:
        return self.nodes, self.pods

    def scenario(self, seed: int, percent: float) -> Scenario:
        template = cache(_pod_record)
        return Scenario(
            # By name, as an API server lists them, so that a seed draws the same nodes live.
            [(kinds.NODE, _node_record(node)) for node in sorted(self.nodes)],
            [
                structs.replace(template(p.cpu, p.memory, p.gpu, p.models), name=p.name, uid=str(i))
                for i, p in enumerate(self.pods)
            ],
            [Timing(pod.arrival, pod.lifetime) for pod in self.pods],
        )


def _warn_of_misfits(rows: list[Row], pods: list[TracePod], kinds_of_node: set[TraceNode]) -> None:
    """Usually a sign of other units, or of a missing column."""

    def fits(pod: TracePod, node: TraceNode) -> bool:
        large_enough = pod.cpu <= node.cpu and pod.memory <= node.memory
        allowed = not pod.models or node.model in pod.models
        return large_enough and allowed and pod.gpu <= node.cards * WHOLE

    misfits = [row for row, pod in zip(rows, pods) if not any(fits(pod, n) for n in kinds_of_node)]
    if misfits:
        logger.warning(
            "%s: no node has this pod's size and GPU model; %d pods can never be placed",
            misfits[0].where,
            len(misfits),
        )


def _read_node(row: Row, name: str) -> TraceNode:
    if (cards := row.whole("gpu", 0)) > MAX_CARDS:
        raise row.error("gpu", f"a node may have {MAX_CARDS} cards at most")
    cpu, memory = map(row.whole, _SIZE)
    return TraceNode(row.text("sn") or name, cpu, memory, cards, row.text("model").upper())


def _read_pod(row: Row, name: str, *, timed: bool) -> TracePod:
    cards = row.whole("num_gpu", int(row.whole("gpu_milli", 0) > 0))
    share = row.whole("gpu_milli", WHOLE)
    if cards == 1 and not 0 < share <= WHOLE:
        raise row.error("gpu_milli", f"must be from 1 to {WHOLE}, the share of one card")
    if cards != 1 and share not in (0, WHOLE, cards * WHOLE):
        raise row.error("gpu_milli", f"is a share of one card, but num_gpu is {cards}")
    gpu = share if cards == 1 else cards * WHOLE
    models = {model.strip() for model in re.split("[|,;]", row.text("gpu_spec").upper()) if gpu} - {
        ""
    }
    cpu, memory = map(row.whole, _SIZE)
    times = _read_times(row) if timed else (0.0, 0.0)
    return TracePod(row.text("name") or name, cpu, memory, gpu, tuple(sorted(models)), *times)


def _read_times(row: Row) -> tuple[float, float]:
    """A pod runs for as long as it did in the trace, however long it waits here."""
    created, scheduled, deleted = map(
        row.number, ("creation_time", "scheduled_time", "deletion_time")
    )
    if created is None:
        raise row.error("creation_time", "a replay needs it")
    started = created if scheduled is None else scheduled
    if deleted is not None and deleted < started:
        raise row.error("deletion_time", "is before the pod started")
    return created, math.inf if deleted is None else deleted - started


def _node_record(node: TraceNode) -> Node:
    room = {"cpu": node.cpu, "memory": node.memory * _MIB, GPU: node.cards * WHOLE}
    labels = {HOSTNAME: node.name, MODEL: node.model}
    return Node(node.name, labels, (), False, room | {"pods": _PODS_PER_NODE}, {})


def _pod_record(cpu: int, memory: int, gpu: int, models: tuple[str, ...]) -> Pod:
    requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi", GPU: gpu}
    spec: dict[str, Any] = {"containers": [{"resources": {"requests": requests}}]}
    if models:
        term = {"matchExpressions": [{"key": MODEL, "operator": "In", "values": models}]}
        spec["affinity"] = {"nodeAffinity": {wire.REQUIRED: {"nodeSelectorTerms": [term]}}}
    pod = {"metadata": {"namespace": "default"}, "spec": spec}
    return kinds.POD.read(msgspec.convert(pod, wire.Pod))
