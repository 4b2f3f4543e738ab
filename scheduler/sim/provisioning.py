"""What the volume controller and the provisioners would do around a placement."""

from collections.abc import Iterable

from msgspec import structs

from scheduler.model import kinds
from scheduler.model.migration import Attachable
from scheduler.model.node import Node
from scheduler.model.node_rules import HOSTNAME, ZONE, NodeSelector
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector
from scheduler.model.storage import EVERY_NODE, Claim, Reach, StorageClass, Volume, VolumeChoice
from scheduler.sim.simulation import Simulation

_SHARED_MODES = frozenset(["ReadWriteMany", "ReadOnlyMany"])
_ANY_CLASS = StorageClass("", "unknown", waits_for_pod=False, nodes=EVERY_NODE)


def bind_early_claims(simulation: Simulation, pod: Pod) -> None:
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
            named = objects[kinds.VOLUME].get(claim.volume)
            if named and (not named.claim or named.belongs_to(claim)):
                _bind(simulation, claim, named)
        elif storage_class and storage_class.waits_for_pod:
            continue
        elif volume := simulation.cluster.supply.volume_for(claim):
            _bind(simulation, claim, volume)
        elif storage_class and storage_class.provisioner:
            simulation.warn(
                f"StorageClass {storage_class.key} binds before scheduling. Its new volumes are "
                "assumed to be within reach of every node that it allows."
            )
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


def bind_chosen(simulation: Simulation, choices: Iterable[VolumeChoice], node: Node) -> None:
    """Binds the claims that waited for their pod, which from now on follows them."""
    for claim, volume in choices:
        if volume is None:
            storage_class = simulation.cluster.objects[kinds.STORAGE_CLASS][claim.storage_class]
            volume = _new_volume(claim, storage_class, _reach(claim, storage_class, node))
        _bind(simulation, claim, volume)


def renew_ephemeral_claims(simulation: Simulation, pod: Pod) -> None:
    """They are deleted with their pod, and its replacement gets new ones."""
    for use in pod.claims:
        if use.ephemeral and (claim := simulation.cluster.objects[kinds.CLAIM].get(use.key)):
            new = structs.replace(claim, volume="", bound=False, selected_node=None, version="")
            simulation.put(kinds.CLAIM, claim.key, new)
            simulation.put(kinds.VOLUME, claim.volume, None)


def _reach(claim: Claim, storage_class: StorageClass, node: Node) -> NodeSelector:
    """Only the provisioner knows. Disks are nearly always zonal, unless they are local."""
    key = HOSTNAME if "local" in storage_class.provisioner else ZONE
    if claim.access_modes & _SHARED_MODES or key not in node.labels:
        return storage_class.nodes
    return NodeSelector((Selector.of_labels({key: node.labels[key]}),))


def _new_volume(claim: Claim, storage_class: StorageClass, nodes: NodeSelector) -> Volume:
    name = f"<new volume for {claim.key}>"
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


def _bind(simulation: Simulation, claim: Claim, volume: Volume) -> None:
    taken = structs.replace(volume, claim=claim.key, claim_uid=claim.uid, available=False)
    simulation.put(kinds.VOLUME, volume.key, taken)
    simulation.put(kinds.CLAIM, claim.key, structs.replace(claim, volume=volume.key, bound=True))
