"""What the volume controller and the provisioners would do around a placement."""

from typing import TYPE_CHECKING

from msgspec import structs

from scheduler.model import kinds
from scheduler.model.migration import Attachable
from scheduler.model.node import Node
from scheduler.model.node_rules import HOSTNAME, ZONE, NodeSelector
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector
from scheduler.model.storage import (
    EVERY_NODE,
    Claim,
    Reach,
    StorageCapacity,
    StorageClass,
    Volume,
    whole_bytes,
)

if TYPE_CHECKING:
    from scheduler.sim.simulation import Simulation

_SHARED_MODES = frozenset(["ReadWriteMany", "ReadOnlyMany"])
_NEW_VOLUME = "<new volume for {}>"
_GUESSED_REACH = (
    "Where a new volume of StorageClass {} can be used is a guess: wherever its storage capacity "
    'is, else on its node if the provisioner\'s name has "local" in it, else in its zone.'
)
_OVERDRAWN = (
    "A pod's claims each fit in CSIStorageCapacity {}, but not together. The scheduler does not "
    "add them up, so the pod counts as placed, although a volume would fail to be provisioned."
)
_NOT_USED_UP = (
    "New volumes of StorageClass {} are made before scheduling, and are taken to fit in its "
    "storage capacity."
)
_ANY_CLASS = StorageClass("", "unknown", waits_for_pod=False, nodes=EVERY_NODE)


def bind_named_claims(simulation: "Simulation") -> None:
    """Binds each claim and volume of which one names the other, if no API server has had them."""
    cluster = simulation.cluster
    for claim in list(cluster.objects[kinds.CLAIM].values()):
        if not (claim.bound or claim.version):
            _bind_if_named(
                simulation,
                claim,
                claim.volume or min(cluster.supply.claimed[claim.key], default=""),
            )


def bind_immediate_claims(simulation: "Simulation", pod: Pod) -> None:
    """Binds the claims that do not wait for a pod, if no API server has had them to bind."""
    objects = simulation.cluster.objects
    for use in pod.claims:
        claim = objects[kinds.CLAIM].get(use.key)
        if claim is None or claim.bound or claim.version:
            continue
        storage_class = objects[kinds.STORAGE_CLASS].get(claim.storage_class)
        owner = pod.spec.controller
        templated = use.ephemeral or (owner is not None and owner.kind == "StatefulSet")
        if claim.volume:
            _bind_if_named(simulation, claim, claim.volume)
        elif storage_class and storage_class.waits_for_pod:
            continue
        elif volume := simulation.cluster.supply.volume_for(claim):
            _bind(simulation, claim, volume)
        elif storage_class and storage_class.provisioner:
            simulation.warn(
                f"StorageClass {storage_class.key} binds before scheduling. Its new volumes are "
                "assumed to be within reach of every node that it allows."
            )
            if simulation.cluster.supply.capacities.get(storage_class.key):
                simulation.warn(_NOT_USED_UP, storage_class.key)
            _bind(simulation, claim, _new_volume(claim, storage_class, storage_class.nodes))
        elif templated and not objects[kinds.STORAGE_CLASS]:
            simulation.warn(
                "The input has no StorageClass. Volumes made from claim templates are assumed to "
                "be within reach of every node."
            )
            _bind(simulation, claim, _new_volume(claim, _ANY_CLASS, EVERY_NODE))
        elif storage_class is None:
            simulation.warn(
                f"Claim {claim.key} stays unbound: add its StorageClass or a volume to the input."
            )


def bind_scheduled_claims(simulation: "Simulation", pod: Pod) -> None:
    """Binds the claims for which the scheduler has chosen a volume, or selected a node."""
    cluster = simulation.cluster
    for use in pod.claims:
        claim = cluster.objects[kinds.CLAIM].get(use.key)
        if claim is None or claim.bound:
            continue
        storage_class = cluster.objects[kinds.STORAGE_CLASS].get(claim.storage_class)
        if storage_class and (node := cluster.node(claim.selected_node or "")):
            capacity = _capacity_on(simulation, storage_class, node.name)
            nodes = _reach(claim, storage_class, node, capacity)
            _use_up(simulation, capacity, whole_bytes(claim.size or 0))
            _bind(simulation, claim, _new_volume(claim, storage_class, nodes))
        elif chosen := [each for each in cluster.supply.set_aside_for(claim) if each.claim_uid]:
            _bind(simulation, claim, chosen[0])


def renew_ephemeral_claims(simulation: "Simulation", pod: Pod) -> None:
    """Unbinds an evicted pod's ephemeral claims, since its replacement gets new ones."""
    objects = simulation.cluster.objects
    for use in pod.claims:
        claim = objects[kinds.CLAIM].get(use.key)
        storage_class = claim and objects[kinds.STORAGE_CLASS].get(claim.storage_class)
        if claim and use.ephemeral:
            simulation.put(kinds.CLAIM, claim.key, as_new(claim))
            simulation.put(kinds.VOLUME, claim.volume, None)
            if storage_class and claim.bound:
                capacity = _capacity_on(simulation, storage_class, pod.node_name)
                _use_up(simulation, capacity, -whole_bytes(claim.size or 0))
        elif claim and storage_class and storage_class.waits_for_pod and _is_new(claim):
            simulation.warn(_GUESSED_REACH, storage_class.key)


def as_new(claim: Claim) -> Claim:
    """The claim as a controller would create it, before it has a volume or a node."""
    return structs.replace(claim, volume="", bound=False, selected_node=None, version="")


def _capacity_on(
    simulation: "Simulation", storage_class: StorageClass, node: str
) -> StorageCapacity | None:
    cluster = simulation.cluster
    driver = cluster.objects[kinds.CSI_DRIVER].get(storage_class.provisioner)
    table, row = cluster.supply.capacities.get(storage_class.key), cluster.nodes.row_of.get(node)
    if driver is None or not driver.reports_capacity or table is None or row is None:
        return None
    return table.on_node(row)


def _use_up(simulation: "Simulation", capacity: StorageCapacity | None, size: int) -> None:
    """As the driver would report it next. A negative size gives room back."""
    if capacity is None or capacity.largest_volume is None:
        return
    if not capacity.has_total:
        text = "CSIStorageCapacity {} gives no capacity, so new volumes do not use it up."
        simulation.warn(text, capacity.key)
        return
    if size > capacity.available:
        simulation.warn(_OVERDRAWN, capacity.key)
    simulation.put(kinds.CAPACITY, capacity.key, with_more_room(capacity, -size))


def with_more_room(capacity: StorageCapacity, size: int) -> StorageCapacity:
    left, largest = max(capacity.available + size, 0), capacity.largest_volume or 0
    has_own_limit = largest < capacity.available
    return structs.replace(
        capacity, available=left, largest_volume=min(largest, left) if has_own_limit else left
    )


def _is_new(claim: Claim) -> bool:
    return claim.volume == _NEW_VOLUME.format(claim.key)


def _reach(
    claim: Claim, storage_class: StorageClass, node: Node, capacity: StorageCapacity | None
) -> NodeSelector:
    """Guesses a new volume's node affinity: that of its capacity, the node's zone, or the node."""
    if capacity and not claim.access_modes & _SHARED_MODES:
        return capacity.nodes
    key = HOSTNAME if "local" in storage_class.provisioner else ZONE
    if claim.access_modes & _SHARED_MODES or key not in node.labels:
        return storage_class.nodes
    return NodeSelector((Selector.of_labels({key: node.labels[key]}),))


def _new_volume(claim: Claim, storage_class: StorageClass, nodes: NodeSelector) -> Volume:
    name = _NEW_VOLUME.format(claim.key)
    return Volume(
        key=name,
        version="",
        labels={},
        storage_class=claim.storage_class,
        size=claim.size or 0,
        modes=claim.request.modes,
        reach=Reach(nodes, storage_class.in_tree_plugin, nodes),
        claim="",
        claim_uid="",
        available=True,
        terminating=False,
        attachable=Attachable(storage_class.driver, name),
    )


def _bind_if_named(simulation: "Simulation", claim: Claim, name: str) -> None:
    named = simulation.cluster.objects[kinds.VOLUME].get(name)
    if named and named.claim in ("", claim.key):
        _bind(simulation, claim, named)


def _bind(simulation: "Simulation", claim: Claim, volume: Volume) -> None:
    taken = structs.replace(volume, claim=claim.key, claim_uid=claim.uid, available=False)
    simulation.put(kinds.VOLUME, volume.key, taken)
    simulation.put(
        kinds.CLAIM,
        claim.key,
        structs.replace(claim, volume=volume.key, bound=True, selected_node=None),
    )
