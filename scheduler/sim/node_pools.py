"""Node pools that can grow: each is a template for its new nodes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec import structs

from scheduler.errors import InputError
from scheduler.model import kinds
from scheduler.model.devices import ResourceSlice
from scheduler.model.node import Node
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.pod import Pod
from scheduler.sim.controllers.expansion import Replicas
from scheduler.sim.objects import ObjectSet, read_objects
from scheduler.sim.simulation import Simulation

# These tell of one node's state, and a new node of its pool would not have them.
_PASSING_TAINTS = (
    *("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/disrupted"),
    *("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"),
)


@dataclass(frozen=True)
class Pool:
    template: Node
    daemon_sets: Sequence[Replicas]
    slices: Sequence[ResourceSlice] = ()

    @property
    def name(self) -> str:
        return self.template.name

    def add_node(self, simulation: Simulation, added: int) -> tuple[str, list[Pod]]:
        """Adds a node. Returns its name, and the DaemonSets' pods that want to run on it."""
        names = (f"{self.name}-new-{i}" for i in count(added + 1))
        name = next(each for each in names if simulation.cluster.node(each) is None)
        node = structs.replace(
            self.template,
            name=name,
            labels={**self.template.labels, HOSTNAME: name},
            taints=tuple(t for t in self.template.taints if not t.key.startswith(_PASSING_TAINTS)),
            cordoned=False,
            image_sizes={},
        )
        simulation.put(kinds.NODE, name, node)
        if limits := simulation.cluster.objects[kinds.CSI_NODE].get(self.name):
            simulation.put(kinds.CSI_NODE, name, structs.replace(limits, key=name))
        for each in self.slices:
            key, pool = f"{name}-{each.key}", f"{name}-{each.pool.name}"
            pool = name if each.pool.name == self.name else pool
            copy = structs.replace(
                each, key=key, node_name=name, pool=structs.replace(each.pool, name=pool)
            )
            simulation.put(kinds.SLICE, key, copy)
        daemons = [each.on_node(node) for each in self.daemon_sets if each.runs_on(node)]
        for replica in daemons:
            simulation.add(replica.records)
            simulation.need_namespace(replica.pod.namespace)
        return name, [replica.pod for replica in daemons if not replica.pod.node_name]


def read_pools(templates: Iterable[str], objects: ObjectSet) -> list[Pool]:
    """A pool for each template, which is a file of Nodes or the name of a node to copy."""
    nodes = [node for template in templates for node in _templates(template, objects)]
    daemon_sets = [
        Replicas(objects, each) for each in objects.workloads if nodes and each.kind == "DaemonSet"
    ]
    pools: dict[str, Pool] = {}
    for node, source in nodes:
        slices = [each for each in source.of(kinds.SLICE) if each.node_name == node.name]
        if pools.setdefault(node.name, Pool(node, daemon_sets, slices)).template != node:
            raise InputError(f"--node-template: two different templates are named {node.name}")
    return list(pools.values())


def _templates(template: str, objects: ObjectSet) -> Iterator[tuple[Node, ObjectSet]]:
    """Each with the objects that it is among."""
    existing = objects.entry("Node", "", template)
    if existing and not Path(template).exists():
        yield objects.read(existing), objects
        return
    given = read_objects([template])
    if not given.entries("Node"):
        raise InputError(f"{template}: holds no Node to serve as a template")
    for entry in given.entries("Node"):
        node = given.read(entry)
        if not node.allocatable.get("pods"):
            raise entry.error("status.allocatable.pods: a template must say how many pods fit")
        yield node, given
