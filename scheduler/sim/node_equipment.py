"""What comes with a node: static pods, attach limits, disks and devices."""

import logging
from collections import Counter
from collections.abc import Iterator

from msgspec import structs

from scheduler.model import kinds
from scheduler.model.node import Node
from scheduler.model.node_rules import HOSTNAME, NodeSelector
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector
from scheduler.model.storage import Reach, whole_bytes
from scheduler.model.wording import listed
from scheduler.sim.controllers.replacement import stays_with_its_node
from scheduler.sim.objects import ObjectSet
from scheduler.sim.provisioning import with_more_room
from scheduler.sim.simulation import Simulation

logger = logging.getLogger(__name__)


_NODE_WORDS = ("hostname", "host", "node", "nodename", "nodeid", "instance", "instanceid")
_FLAGS = ("", "true", "yes", "enabled")


class Equipment:
    """That of a template node, as it is when the node is new."""

    def __init__(self, node: Node, source: ObjectSet, cluster: ObjectSet) -> None:
        """`source` holds the template. It is `cluster` if that is an existing node."""
        self._node = node
        self.own_labels = _own_labels(node, source)
        """The keys of those that name this one node, such as a local CSI driver's topology."""
        self._slices = [each for each in source.of(kinds.SLICE) if each.node_name == node.name]
        holders = source.of(kinds.CSI_NODE) + cluster.of(kinds.CSI_NODE)
        self._limits = next((each for each in holders if each.key == node.name), None)
        self._pods = list(self._static_pods(source, cluster))
        classes = {c.key: c for each in (source, cluster) for c in each.of(kinds.STORAGE_CLASS)}
        volumes = [each for each in source.of(kinds.VOLUME) if self._is_local(each.nodes)]
        made_by_hand = {name for name, each in classes.items() if not each.provisioner}
        self._disks = [each for each in volumes if each.storage_class in made_by_hand]
        provisioned = Counter[str]()
        for volume in volumes:
            provisioned[volume.storage_class] += whole_bytes(volume.size)
        self._capacities = [
            with_more_room(each, provisioned[each.storage_class]) if each.has_total else each
            for each in source.of(kinds.CAPACITY)
            if self._is_local(each.nodes)
        ]
        self._shared = [
            (kind, each)
            for kind, each in (() if source is cluster else source.records)
            if kind in (kinds.STORAGE_CLASS, kinds.CSI_DRIVER, kinds.DEVICE_CLASS)
            or (kind is kinds.CAPACITY and not _names_a_node(each.nodes))
        ]
        if source is not cluster:
            self._warn_of_gaps(source, cluster)

    def install(self, simulation: Simulation, name: str) -> None:
        here = NodeSelector((Selector.of_labels({HOSTNAME: name}),))
        simulation.add(each for each in self._shared if not simulation.get(each[0], each[1].key))
        if self._limits:
            simulation.put(kinds.CSI_NODE, name, structs.replace(self._limits, key=name))
        for each in self._slices:
            pool = name if each.pool.name == self._node.name else f"{name}-{each.pool.name}"
            key, renamed = f"{name}-{each.key}", structs.replace(each.pool, name=pool)
            simulation.add(
                [(kinds.SLICE, structs.replace(each, key=key, node_name=name, pool=renamed))]
            )
        for capacity in self._capacities:
            key = f"{capacity.key}-{name}"
            simulation.put(kinds.CAPACITY, key, structs.replace(capacity, key=key, nodes=here))
        for disk in self._disks:
            key = f"{disk.key}-{name}"
            free = structs.replace(disk, key=key, claim="", claim_uid="", available=True)
            simulation.put(kinds.VOLUME, key, structs.replace(free, reach=Reach(here, "", here)))
        for pod in self._pods:
            own = f"{pod.name.removesuffix(f'-{self._node.name}')}-{name}"
            copy = structs.replace(pod, name=own, uid=f"{pod.uid} {name}", node_name=name)
            simulation.add([(kinds.POD, copy)])

    def _static_pods(self, source: ObjectSet, cluster: ObjectSet) -> Iterator[Pod]:
        """With the pods of DaemonSets that are not in the input, for want of their templates."""
        for pod in source.of(kinds.POD):
            if pod.node_name != self._node.name or pod.finished or pod.terminating:
                continue
            owners = source.ownership.owners_of(pod)
            known = any(
                each.entry(*key) for key in owners for each in (source, cluster) if key[0] != "Node"
            )
            # A pod with no owner in a template's file is there for no other reason.
            if (stays_with_its_node(pod) and not known) or (source is not cluster and not owners):
                yield pod

    def _is_local(self, nodes: NodeSelector) -> bool:
        named = not self.own_labels.isdisjoint(_keys_in(nodes))
        return named and nodes.matches(self._node.label) and _names_a_node(nodes)

    def _warn_of_gaps(self, source: ObjectSet, cluster: ObjectSet) -> None:
        """What the cluster's nodes have and a template's file does not describe."""
        static = (p for p in cluster.of(kinds.POD) if p.owner and p.owner.kind == "Node")
        capacities = (_names_a_node(each.nodes) for each in cluster.of(kinds.CAPACITY))
        gaps = {
            "static pods": not self._pods and any(static),
            "attach limits": not self._limits and any(e.limits for e in cluster.of(kinds.CSI_NODE)),
            "storage capacity": not self._capacities and any(capacities),
        }
        if lacking := [what for what, is_lacking in gaps.items() if is_lacking]:
            logger.warning(
                "New nodes of %s have no %s, which existing nodes have. Add the Pods, CSINode or "
                "CSIStorageCapacity to the template's file, or copy a node.",
                *(self._node.name, " or ".join(lacking)),
            )
        unbound = [
            p.name for p in source.of(kinds.POD) if not source.entry("Node", "", p.node_name)
        ]
        if unbound:
            logger.warning(
                "No template has the nodeName of %s, so they are left out.", listed(unbound)
            )


def _own_labels(node: Node, source: ObjectSet) -> set[str]:
    """A value that is not the node's name, such as a machine's ID, counts if storage goes by it."""
    names = (node.name, node.labels.get(HOSTNAME))
    candidates = {key for key, value in node.labels.items() if _may_name_a_node(key, value)}
    own = {HOSTNAME, *(key for key in candidates if node.labels[key] in names)}
    if candidates := candidates - own:
        places = [each.nodes for each in source.of(kinds.VOLUME)]
        places += (each.nodes for each in source.of(kinds.CAPACITY))
        nodes = source.of(kinds.NODE)
        for key in candidates.intersection(key for each in places for key in _keys_in(each)):
            if sum(each.labels.get(key) == node.labels[key] for each in nodes) == 1:
                own.add(key)
    return own


def _keys_in(nodes: NodeSelector) -> Iterator[str]:
    return (each.key for term in nodes.terms for each in term.requirements)


def _names_a_node(nodes: NodeSelector) -> bool:
    """Whether each alternative asks for one value of a label that tells nodes apart."""
    return all(
        any(len(e.values) == 1 and _may_name_a_node(e.key, *e.values) for e in term.requirements)
        for term in nodes.terms
    )


def _may_name_a_node(key: str, value: str) -> bool:
    word = key.lower().replace("-", "").replace("_", "")
    return word.endswith(_NODE_WORDS) and value.lower() not in _FLAGS
