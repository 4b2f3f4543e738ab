"""Node pools that can grow: each is a template for its new nodes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec import structs

from scheduler.errors import InputError
from scheduler.model import kinds
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sim.controllers.expansion import Replicas
from scheduler.sim.node_equipment import Equipment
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
    equipment: Equipment

    @property
    def name(self) -> str:
        return self.template.name

    def add_node(self, simulation: Simulation, added: int) -> tuple[str, list[Pod]]:
        """Adds a node. Returns its name, and the DaemonSets' pods that want to run on it."""
        names = (f"{self.name}-new-{i}" for i in count(added + 1))
        name = next(each for each in names if simulation.cluster.node(each) is None)
        renamed = dict.fromkeys(sorted(self.equipment.own_labels), name)
        node = structs.replace(
            self.template,
            name=name,
            labels={**self.template.labels, **renamed},
            taints=tuple(t for t in self.template.taints if not t.key.startswith(_PASSING_TAINTS)),
            cordoned=False,
            image_sizes={},
        )
        simulation.put(kinds.NODE, name, node)
        self.equipment.install(simulation, name)
        daemons = [each.on_node(node) for each in self.daemon_sets if each.runs_on(node)]
        for replica in daemons:
            if simulation.bounds and (refusal := simulation.bounds.admit(replica.request)):
                text = "Admission would refuse the pod of {} on a new node. Room is kept for it: "
                simulation.warn(text + refusal, replica.workload.entry.title)
            simulation.add(replica.records)
            simulation.need_namespace(replica.pod.namespace)
        return name, [replica.pod for replica in daemons if not replica.pod.node_name]


def read_pools(templates: Iterable[str], objects: ObjectSet) -> list[Pool]:
    """A pool for each template, which is a file of Nodes or the name of a node to copy."""
    pools: dict[str, Pool] = {}
    for node, source in (each for template in templates for each in _templates(template, objects)):
        workloads = {w.entry.key: w for each in (source, objects) for w in each.workloads}
        daemon_sets = [Replicas(objects, w) for w in workloads.values() if w.kind == "DaemonSet"]
        pool = Pool(node, daemon_sets, Equipment(node, source, objects))
        if pools.setdefault(node.name, pool).template != node:
            raise InputError(f"--node-template: two different templates are named {node.name}")
    return list(pools.values())


def _templates(template: str, objects: ObjectSet) -> Iterator[tuple[Node, ObjectSet]]:
    """Each with the objects that it is among."""
    existing = objects.entry("Node", "", template.removeprefix("node/"))
    if existing and not Path(template).exists():
        yield objects.read(existing), objects
        return
    given = read_objects([template], assume_classes=True)
    if not given.entries("Node"):
        raise InputError(f"{template}: holds no Node to serve as a template")
    for entry in given.entries("Node"):
        node = given.read(entry)
        if not node.allocatable.get("pods"):
            raise entry.error("status.allocatable.pods: a template must say how many pods fit")
        yield node, given
