"""Filter and score: a node must reach the pod's bound volumes, and be able to get its other ones.

A `WaitForFirstConsumer` claim takes the smallest free volume that the node reaches, or else a new
one if its class can provision there. From Kubernetes 1.37, nodes are scored by how much of that
volume, or of their storage capacity, the claims would take.
"""

import numpy as np

from scheduler.cluster.storage_table import NONE
from scheduler.cluster.vectors import Mask, Numbers
from scheduler.cluster.view import ClusterView
from scheduler.framework.changes import Change
from scheduler.framework.claims import STORAGE_CHANGES, claim_of, ownership_fault
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Rejections, hook, node_filter, scorer
from scheduler.framework.reasons import Fault, PodRejectedError, Unresolvable
from scheduler.framework.score_shape import Shape, ShapePoint, shape_table
from scheduler.framework.scoring import Score
from scheduler.model import kinds
from scheduler.model.node_rules import NODE_NAME, NodeSelector
from scheduler.model.pod import Pod
from scheduler.model.release import Release
from scheduler.model.selectors import Selector
from scheduler.model.storage import Claim, Volume, whole_bytes
from scheduler.plugins.volume_binding.matching import Match, match_volumes

NAME = "VolumeBinding"
UNBOUND_IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"
OUT_OF_REACH = Unresolvable("node(s) didn't match PersistentVolume's node affinity")
NO_VOLUME = Unresolvable("node(s) didn't find available persistent volumes to bind")
NO_SPACE = Unresolvable("node(s) did not have enough free storage")
VOLUME_MISSING = Unresolvable(
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
)

SCORED_FROM = Release(1, 37)
_MOST_ROOM_LEFT = (ShapePoint(0, 10), ShapePoint(100, 0))


@hook("preFilter", NAME, retry_on=STORAGE_CHANGES)
def claims_are_usable(pod: Pod, nodes: Nodes) -> None:
    if not pod.mounts:
        return
    for use in pod.claims:
        claim, named = claim_of(use, nodes), f'persistentvolumeclaim "{use.name}"'
        if claim.lost:
            raise PodRejectedError(
                f'{named} bound to non-existent persistentvolume "{claim.volume}"'
            )
        if claim.terminating:
            raise PodRejectedError(f"{named} is being deleted")
        if fault := ownership_fault(pod, use, claim):
            raise PodRejectedError(fault)
    for claim in _claims(pod, nodes):
        storage_class = nodes.cluster.objects[kinds.STORAGE_CLASS].get(claim.storage_class)
        if not claim.bound and (
            claim.volume or not (storage_class and storage_class.waits_for_pod)
        ):
            raise PodRejectedError(UNBOUND_IMMEDIATE)


@node_filter(name=NAME, local=True, retry_on=STORAGE_CHANGES | Change.NODE_LABELS)
def without_volumes(pod: Pod, nodes: Nodes) -> Rejections:
    if not pod.mounts:
        return
    claims = _claims(pod, nodes)
    # On each node, the first bound claim that fails gives the reason.
    usable = np.ones(len(nodes), bool)
    unreachable, missing = ~usable, ~usable
    for claim in (each for each in claims if each.bound):
        volume = nodes.cluster.objects[kinds.VOLUME].get(claim.volume)
        if volume is None:
            missing = usable
            break
        if volume.reach.error:
            migrated = nodes.pick(nodes.cluster.attachments.having(volume.reach.plugin))
            yield Fault(f"could not translate pv: {volume.reach.error}"), usable & migrated
        unreachable |= ~nodes.pick(reaching(volume, nodes.cluster))
        usable = ~unreachable
    no_volume, no_space = _unbound_faults([each for each in claims if not each.bound], nodes)
    yield from zip(
        (OUT_OF_REACH, NO_VOLUME, NO_SPACE, VOLUME_MISSING),
        (unreachable, no_volume, no_space, missing),
    )


@scorer(name=NAME, range=(0, MAX_SCORE))
def storage_capacity(
    pod: Pod, nodes: Nodes, *, shape: tuple[ShapePoint, ...] = _MOST_ROOM_LEFT
) -> Score | None:
    """The mean over storage classes. New volumes count only where no existing one is taken."""
    if nodes.cluster.release < SCORED_FROM:
        return None
    unbound = [claim for claim in _claims(pod, nodes) if not claim.bound] if pod.mounts else []
    if not unbound:
        return 0
    matches = match_volumes(unbound, nodes.cluster)
    provisioning = np.all([nodes.pick(match.chosen) == NONE for match in matches], axis=0)
    table = shape_table(Shape(shape))
    total, classes = np.zeros(len(nodes)), np.zeros(len(nodes))
    for storage_class in {claim.storage_class for claim in unbound}:
        own = [match for match in matches if match.claim.storage_class == storage_class]
        requested, capacity = np.where(
            provisioning, _use_of_capacity(own, nodes), _use_of_volumes(own, nodes)
        )
        utilization = np.minimum(requested * 100 // np.maximum(capacity, 1), 100)
        total += table[utilization.astype(np.intp)] * (requested > 0)
        classes += requested > 0
    return np.floor(total / np.maximum(classes, 1) + 0.5)


def reaching(volume: Volume, cluster: ClusterView) -> Mask:
    """By row, whether the node can use a bound volume."""
    reach = volume.reach
    as_written = cluster.nodes.selected(reach.nodes)
    if reach.migrated_nodes == reach.nodes:
        return as_written
    migrated = cluster.attachments.having(reach.plugin)
    return np.where(migrated, cluster.nodes.selected(reach.migrated_nodes), as_written)


def _claims(pod: Pod, nodes: Nodes) -> list[Claim]:
    """As in kube-scheduler, a claim that is listed twice has to be met twice."""
    return [claim_of(use, nodes) for use in pod.claims]


def _unbound_faults(claims: list[Claim], nodes: Nodes) -> tuple[Mask, Mask]:
    """On each node, the first claim that cannot be met gives the reason."""
    cluster = nodes.cluster
    no_volume, no_space = np.zeros(len(nodes), bool), np.zeros(len(nodes), bool)
    for claim in claims:
        if (selected := cluster.supply.selected_node(claim)) is not None:
            no_volume |= ~nodes.selected(NodeSelector((Selector.of_labels({NODE_NAME: selected}),)))
    for match in match_volumes(claims, cluster):
        claim, unmet = match.claim, (nodes.pick(match.chosen) == NONE) & ~no_volume & ~no_space
        storage_class = cluster.objects[kinds.STORAGE_CLASS].get(claim.storage_class)
        if storage_class is None or not storage_class.provisioner:
            no_volume |= unmet
            continue
        no_volume |= unmet & ~nodes.selected(storage_class.nodes)
        if _needs_capacity(claim, cluster):
            capacities = cluster.supply.capacities.get(claim.storage_class)
            largest = nodes.pick(capacities.largest_volumes()) if capacities else 0
            no_space |= unmet & ~no_volume & (largest < _bytes_of(claim))
    return no_volume, no_space


def _use_of_volumes(matches: list[Match], nodes: Nodes) -> tuple[Numbers, Numbers]:
    """The bytes requested of existing volumes, and the bytes that those hold."""
    requested, capacity = np.zeros(len(nodes)), np.zeros(len(nodes))
    for match in matches:
        chosen = nodes.pick(match.chosen)
        requested += (chosen != NONE) * _bytes_of(match.claim)
        capacity += np.ceil(match.sizes[chosen] / 1000)
    return requested, capacity


def _use_of_capacity(matches: list[Match], nodes: Nodes) -> tuple[Numbers, Numbers]:
    """The bytes requested of one storage class, and the bytes that it has available."""
    claims = [match.claim for match in matches if _needs_capacity(match.claim, nodes.cluster)]
    capacities = nodes.cluster.supply.capacities.get(matches[0].claim.storage_class)
    available = nodes.pick(capacities.available()) if capacities else np.zeros(len(nodes))
    return np.full(len(nodes), sum(map(_bytes_of, claims), 0.0)), available


def _needs_capacity(claim: Claim, cluster: ClusterView) -> bool:
    """Whether a new volume for the claim must fit in a CSIStorageCapacity."""
    storage_class = cluster.objects[kinds.STORAGE_CLASS].get(claim.storage_class)
    drivers = cluster.objects[kinds.CSI_DRIVER]
    driver = drivers.get(storage_class.provisioner) if storage_class else None
    return driver is not None and driver.reports_capacity and claim.size is not None


def _bytes_of(claim: Claim) -> float:
    return float(whole_bytes(claim.size or 0))


def check_shape(*, shape: tuple[ShapePoint, ...] = _MOST_ROOM_LEFT) -> None:
    if not shape:
        raise ValueError(
            f"shape: needs the StorageCapacityScoring of Kubernetes {SCORED_FROM}, "
            "and at least one point"
        )
    try:
        Shape(shape)
    except ValueError as error:
        raise ValueError(f"shape: {error}") from None
