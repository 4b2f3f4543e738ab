"""Records of claims, volumes, storage classes and CSI objects."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from scheduler.model import wire, wire_storage
from scheduler.model.groupings import key_of
from scheduler.model.mounts import Attachable, in_tree_attachable
from scheduler.model.node_rules import NODE_NAME, NodeSelector, read_required
from scheduler.model.quantity import parse_milli
from scheduler.model.selectors import EVERYTHING, Labels, Requirement, Selector

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"

EVERY_NODE = NodeSelector((EVERYTHING,))


class Claim(Struct, frozen=True, gc=False):
    key: str
    uid: str
    version: str
    storage_class: str
    size: int | None
    """In thousandths of a byte, like every size here."""
    access_modes: frozenset[str]
    flavour: tuple[str, str]
    """The volume mode and attributes class, which a volume must share."""
    selector: Selector
    volume: str
    bound: bool
    selected_node: str | None
    lost: bool
    terminating: bool
    controller_uid: str


class Volume(Struct, frozen=True, gc=False):
    key: str
    version: str
    labels: Labels
    storage_class: str
    size: int
    access_modes: frozenset[str]
    flavour: tuple[str, str]
    nodes: NodeSelector
    claim: str
    """The key of the claim that it is bound or promised to, if any."""
    claim_uid: str
    available: bool
    terminating: bool
    attachable: Attachable | None

    def belongs_to(self, claim: Claim) -> bool:
        return self.claim == claim.key and self.claim_uid in ("", claim.uid)


class StorageClass(Struct, frozen=True, gc=False):
    key: str
    provisioner: str
    """Empty if volumes of this class are only made by hand."""
    waits_for_pod: bool
    nodes: NodeSelector


class CsiNode(Struct, frozen=True, gc=False):
    key: str
    limits: Mapping[str, int]


class CsiDriver(Struct, frozen=True, gc=False):
    key: str
    reports_capacity: bool


class Capacity(Struct, frozen=True, gc=False):
    key: str
    storage_class: str
    nodes: NodeSelector
    largest_volume: int | None


class Attachment(Struct, frozen=True, gc=False):
    key: str
    driver: str
    node: str
    volume: str


class VolumeChoice(NamedTuple):
    """How an unbound claim is to be met: by this volume, or if None by a new one."""

    claim: Claim
    volume: Volume | None


def read_claim(claim: wire_storage.Claim) -> Claim:
    metadata, spec = claim.metadata, claim.spec
    size = spec.resources.requests.get("storage")
    return Claim(
        key=key_of(metadata),
        uid=metadata.uid,
        version=metadata.resource_version,
        storage_class=metadata.annotations.get(_CLASS_ANNOTATION, spec.storage_class_name),
        size=None if size is None else parse_milli(size),
        access_modes=frozenset(spec.access_modes),
        flavour=(spec.volume_mode, spec.volume_attributes_class_name),
        selector=Selector.read(spec.selector or wire.LabelSelector()),
        volume=spec.volume_name,
        bound=bool(spec.volume_name) and _BIND_COMPLETED in metadata.annotations,
        selected_node=metadata.annotations.get(SELECTED_NODE),
        lost=claim.status.phase == "Lost",
        terminating=metadata.deletion_timestamp is not None,
        controller_uid=next(
            (each.uid for each in metadata.owner_references if each.controller), ""
        ),
    )


def read_volume(volume: wire_storage.Volume) -> Volume:
    metadata, spec = volume.metadata, volume.spec
    reference, csi = spec.claim_ref, spec.csi
    return Volume(
        key=metadata.name,
        version=metadata.resource_version,
        labels=metadata.labels,
        storage_class=metadata.annotations.get(_CLASS_ANNOTATION, spec.storage_class_name),
        size=parse_milli(spec.capacity.get("storage", 0)),
        access_modes=frozenset(spec.access_modes),
        flavour=(spec.volume_mode, spec.volume_attributes_class_name),
        nodes=_by_labels_only(read_required(spec.node_affinity.required, {})),
        claim=f"{reference.namespace}/{reference.name}" if reference else "",
        claim_uid=reference.uid if reference else "",
        available=volume.status.phase == "Available",
        terminating=metadata.deletion_timestamp is not None,
        attachable=Attachable(csi.driver, csi.volume_handle) if csi else in_tree_attachable(spec),
    )


def read_storage_class(storage_class: wire_storage.StorageClass) -> StorageClass:
    terms = tuple(
        Selector.of(
            Requirement(each.key, "In", each.values) for each in term.match_label_expressions
        )
        for term in storage_class.allowed_topologies
        if term.match_label_expressions
    )
    return StorageClass(
        key=storage_class.metadata.name,
        provisioner=""
        if storage_class.provisioner == _NO_PROVISIONER
        else storage_class.provisioner,
        waits_for_pod=storage_class.volume_binding_mode == "WaitForFirstConsumer",
        nodes=NodeSelector(terms) if storage_class.allowed_topologies else EVERY_NODE,
    )


def read_csi_node(node: wire_storage.CsiNode) -> CsiNode:
    counts = {driver.name: driver.allocatable.count for driver in node.spec.drivers or ()}
    return CsiNode(node.metadata.name, {name: n for name, n in counts.items() if n is not None})


def read_csi_driver(driver: wire_storage.CsiDriver) -> CsiDriver:
    return CsiDriver(driver.metadata.name, driver.spec.storage_capacity)


def read_capacity(capacity: wire_storage.Capacity) -> Capacity:
    sizes = (capacity.maximum_volume_size, capacity.capacity)
    return Capacity(
        key_of(capacity.metadata),
        capacity.storage_class_name,
        NodeSelector((Selector.read(capacity.node_topology),)),
        next((parse_milli(size) for size in sizes if size is not None), None),
    )


def read_attachment(attachment: wire_storage.Attachment) -> Attachment:
    spec = attachment.spec
    return Attachment(attachment.metadata.name, spec.attacher, spec.node_name, spec.source.volume)


def _by_labels_only(nodes: NodeSelector | None) -> NodeSelector:
    """kube-scheduler passes over `matchFields` in a volume's affinity."""
    if nodes is None:
        return EVERY_NODE
    return NodeSelector(
        tuple(Selector.of(r for r in t.requirements if r.key != NODE_NAME) for t in nodes.terms)
    )
