"""Records of claims, volumes, storage classes and CSI objects.

A cluster can have a claim and a volume for every pod, so they share whatever repeats among them.
"""

from collections.abc import Mapping
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from msgspec import Struct

from scheduler.model import wire, wire_storage
from scheduler.model.groupings import key_of
from scheduler.model.migration import (
    BETA_REGION,
    BETA_ZONE,
    CSI_DRIVER_OF,
    REGION,
    Attachable,
    translate_affinity,
    translate_disk,
)
from scheduler.model.mounts import ClaimUse
from scheduler.model.node_rules import NODE_NAME, ZONE, NodeSelector, read_required
from scheduler.model.quantity import parse_milli
from scheduler.model.selectors import EVERYTHING, Labels, Requirement, Selector
from scheduler.model.sharing import read_only, shared

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"

TOPOLOGY_LABELS = (BETA_ZONE, BETA_REGION, ZONE, REGION)
EVERY_NODE = NodeSelector((EVERYTHING,))


class Modes(NamedTuple):
    access: frozenset[str]
    flavour: tuple[str, str]
    """The volume mode and attributes class, which a volume and its claim must share."""


class Request(Struct, frozen=True, weakref=True, cache_hash=True):
    """What a claim asks of a volume. A StatefulSet's claims share one instance."""

    storage_class: str
    size: int | None
    """In thousandths of a byte, like the size of a volume."""
    modes: Modes
    selector: Selector


class Claim(Struct, frozen=True, gc=False):
    key: str
    uid: str
    version: str
    """The `resourceVersion`, kept only until the claim is bound."""
    request: Request
    volume: str
    bound: bool
    selected_node: str | None
    lost: bool
    terminating: bool
    controller_uid: str

    @property
    def storage_class(self) -> str:
        return self.request.storage_class

    @property
    def size(self) -> int | None:
        return self.request.size

    @property
    def access_modes(self) -> frozenset[str]:
        return self.request.modes.access

    @property
    def flavour(self) -> tuple[str, str]:
        return self.request.modes.flavour

    def serves(self, use: ClaimUse, pod_uid: str) -> bool:
        """An ephemeral volume takes only a claim that was made for its pod."""
        return not use.ephemeral or self.controller_uid == pod_uid


class Reach(Struct, frozen=True, weakref=True):
    """The nodes that can use a volume."""

    nodes: NodeSelector
    plugin: str = ""
    """The volume's in-tree plugin, if it has one. The rest is for nodes that have migrated it."""
    migrated_nodes: NodeSelector = EVERY_NODE
    error: str = ""


class Volume(Struct, frozen=True, gc=False):
    key: str
    version: str
    """The `resourceVersion`, kept only until the volume is bound."""
    labels: Labels
    """Once it has a claim, only those of its zone and region."""
    storage_class: str
    size: int
    modes: Modes
    reach: Reach
    claim: str
    """The key of the claim that it is bound or promised to, if any."""
    claim_uid: str
    available: bool
    terminating: bool
    attachable: Attachable | None

    @property
    def nodes(self) -> NodeSelector:
        return self.reach.nodes

    def belongs_to(self, claim: Claim) -> bool:
        return self.claim == claim.key and self.claim_uid in ("", claim.uid)


class StorageClass(Struct, frozen=True, gc=False):
    key: str
    provisioner: str
    """Empty if volumes of this class are only made by hand."""
    waits_for_pod: bool
    nodes: NodeSelector

    @property
    def driver(self) -> str:
        return CSI_DRIVER_OF.get(self.provisioner, self.provisioner)

    @property
    def in_tree_plugin(self) -> str:
        return self.provisioner if self.provisioner in CSI_DRIVER_OF else ""


class CsiNode(Struct, frozen=True, gc=False):
    key: str
    drivers: frozenset[str]
    limits: Mapping[str, int]
    migrated_plugins: frozenset[str]


class CsiDriver(Struct, frozen=True, gc=False):
    key: str
    reports_capacity: bool
    must_be_installed: bool
    """On a node, before a pod that uses the driver may go there."""


class StorageCapacity(Struct, frozen=True, gc=False):
    key: str
    storage_class: str
    nodes: NodeSelector
    largest_volume: int | None
    """In bytes."""
    available: int
    has_total: bool = True
    """False if it gives only the largest volume's size."""


class Attachment(Struct, frozen=True, gc=False):
    key: str
    driver: str
    node: str
    volume: str


def whole_bytes(size: int) -> int:
    """Rounds up thousandths of a byte."""
    return -(-size // 1000)


def read_claim(claim: wire_storage.Claim) -> Claim:
    metadata, spec = claim.metadata, claim.spec
    bound = bool(spec.volume_name) and _BIND_COMPLETED in metadata.annotations
    return Claim(
        key=key_of(metadata),
        uid=metadata.uid,
        version="" if bound else metadata.resource_version,
        request=_read_request(
            metadata.annotations.get(_CLASS_ANNOTATION, spec.storage_class_name),
            str(spec.resources.requests.get("storage", "")),
            (spec.access_modes, spec.volume_mode, spec.volume_attributes_class_name),
            spec.selector,
        ),
        volume=spec.volume_name,
        bound=bound,
        selected_node=None if bound else metadata.annotations.get(SELECTED_NODE),
        lost=claim.status.phase == "Lost",
        terminating=metadata.deletion_timestamp is not None,
        controller_uid=next(
            (each.uid for each in metadata.owner_references if each.controller), ""
        ),
    )


def read_volume(volume: wire_storage.Volume) -> Volume:
    metadata, spec = volume.metadata, volume.spec
    reference, csi = spec.claim_ref, spec.csi
    topology = {key: metadata.labels[key] for key in TOPOLOGY_LABELS if key in metadata.labels}
    plugin, attachable, error = translate_disk(spec, topology) or ("", None, "")
    return Volume(
        key=metadata.name,
        version="" if reference and reference.uid else metadata.resource_version,
        labels=read_only(topology if reference else metadata.labels),
        storage_class=intern(metadata.annotations.get(_CLASS_ANNOTATION, spec.storage_class_name)),
        size=parse_milli(spec.capacity.get("storage", 0)),
        modes=_read_modes(spec.access_modes, spec.volume_mode, spec.volume_attributes_class_name),
        reach=_read_reach(spec.node_affinity.required, topology, plugin, error),
        claim=f"{reference.namespace}/{reference.name}" if reference else "",
        claim_uid=reference.uid if reference else "",
        available=volume.status.phase == "Available",
        terminating=metadata.deletion_timestamp is not None,
        attachable=Attachable(intern(csi.driver), csi.volume_handle) if csi else attachable,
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
    counts = {intern(driver.name): driver.allocatable.count for driver in node.spec.drivers or ()}
    migrated = node.metadata.annotations.get(_MIGRATED_PLUGINS, "").split(",")
    return CsiNode(
        key=node.metadata.name,
        drivers=frozenset(counts),
        limits={name: count for name, count in counts.items() if count is not None},
        migrated_plugins=frozenset(plugin for plugin in CSI_DRIVER_OF if plugin in migrated),
    )


def read_csi_driver(driver: wire_storage.CsiDriver) -> CsiDriver:
    name, spec = driver.metadata.name, driver.spec
    return CsiDriver(name, spec.storage_capacity, spec.prevent_pod_scheduling_if_missing)


def read_capacity(capacity: wire_storage.CSIStorageCapacity) -> StorageCapacity:
    given = (capacity.maximum_volume_size, capacity.capacity)
    sizes = [whole_bytes(parse_milli(size)) for size in given if size is not None]
    return StorageCapacity(
        key=key_of(capacity.metadata),
        storage_class=capacity.storage_class_name,
        nodes=NodeSelector((Selector.read(capacity.node_topology),)),
        largest_volume=sizes[0] if sizes else None,
        available=sizes[-1] if sizes else 0,
        has_total=capacity.capacity is not None,
    )


def read_attachment(attachment: wire_storage.Attachment) -> Attachment:
    name, spec = attachment.metadata.name, attachment.spec
    return Attachment(name, intern(spec.attacher), intern(spec.node_name), spec.source.volume)


@lru_cache(maxsize=256)
def _read_modes(access: tuple[str, ...], volume_mode: str, attributes_class: str) -> Modes:
    return Modes(frozenset(access), (volume_mode, attributes_class))


@shared
def _read_request(
    storage_class: str,
    size: str,
    modes: tuple[tuple[str, ...], str, str],
    selector: wire.LabelSelector | None,
) -> Request:
    return Request(
        storage_class,
        parse_milli(size) if size else None,
        _read_modes(*modes),
        EVERYTHING if selector is None else Selector.read(selector),
    )


@shared
def _read_reach(
    required: wire.NodeSelector | None, labels: Labels, plugin: str, error: str
) -> Reach:
    nodes, translated = _by_labels_only(required), translate_affinity(plugin, required, labels)
    migrated_nodes = nodes if translated is required else _by_labels_only(translated)
    return Reach(nodes, plugin, migrated_nodes, error)


def _by_labels_only(required: wire.NodeSelector | None) -> NodeSelector:
    """kube-scheduler passes over `matchFields` in a volume's affinity."""
    nodes = read_required(required, {})
    if nodes is None:
        return EVERY_NODE
    return NodeSelector(
        tuple(Selector.of(r for r in t.requirements if r.key != NODE_NAME) for t in nodes.terms)
    )
