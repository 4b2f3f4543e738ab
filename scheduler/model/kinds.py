"""Every kind of object that scheduling reads. Watches and file readers work from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from scheduler.model import (
    devices,
    gangs,
    groupings,
    resource_claims,
    storage,
    wire,
    wire_devices,
    wire_gangs,
    wire_storage,
)
from scheduler.model.node import read_node
from scheduler.model.pod import read_pod


class Record(Protocol):
    @property
    def key(self) -> str: ...


R = TypeVar("R", bound=Record)


@dataclass(frozen=True, eq=False)
class Kind(Generic[R]):
    name: str
    """With its API group after a dot, if several groups have a kind of that name."""
    api_version: str
    resource: str
    wire_type: type[wire.Object]
    read: Callable[[Any], R]
    namespaced: bool = True

    @property
    def in_manifests(self) -> str:
        """The value of an object's `kind`."""
        return self.name.partition(".")[0]


class Unavailable(NamedTuple):
    """Why a cluster's objects of an optional kind are not known."""

    reason: str
    served: bool
    """False if the cluster has no such API, and so no such objects."""


POD = Kind("Pod", "v1", "pods", wire.Pod, read_pod)
NODE = Kind("Node", "v1", "nodes", wire.Node, read_node, namespaced=False)
NAMESPACE = Kind(
    "Namespace", "v1", "namespaces", wire.Object, groupings.read_namespace, namespaced=False
)
SERVICE = Kind("Service", "v1", "services", wire.MapSelecting, groupings.read_service)
REPLICATION_CONTROLLER = Kind(
    "ReplicationController",
    "v1",
    "replicationcontrollers",
    wire.MapSelecting,
    groupings.read_replication_controller,
)
REPLICA_SET = Kind("ReplicaSet", "apps/v1", "replicasets", wire.Selecting, groupings.read_workload)
STATEFUL_SET = Kind(
    "StatefulSet", "apps/v1", "statefulsets", wire.Selecting, groupings.read_workload
)
BUDGET = Kind(
    "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", wire.Budget, groupings.read_budget
)
CLAIM = Kind(
    "PersistentVolumeClaim", "v1", "persistentvolumeclaims", wire_storage.Claim, storage.read_claim
)
VOLUME = Kind(
    "PersistentVolume",
    "v1",
    "persistentvolumes",
    wire_storage.Volume,
    storage.read_volume,
    namespaced=False,
)

_STORAGE = "storage.k8s.io/v1"
STORAGE_CLASS = Kind(
    "StorageClass",
    _STORAGE,
    "storageclasses",
    wire_storage.StorageClass,
    storage.read_storage_class,
    namespaced=False,
)
CSI_NODE = Kind(
    "CSINode", _STORAGE, "csinodes", wire_storage.CsiNode, storage.read_csi_node, namespaced=False
)
CSI_DRIVER = Kind(
    "CSIDriver",
    _STORAGE,
    "csidrivers",
    wire_storage.CsiDriver,
    storage.read_csi_driver,
    namespaced=False,
)
CAPACITY = Kind(
    "CSIStorageCapacity",
    _STORAGE,
    "csistoragecapacities",
    wire_storage.CSIStorageCapacity,
    storage.read_capacity,
)
ATTACHMENT = Kind(
    "VolumeAttachment",
    _STORAGE,
    "volumeattachments",
    wire_storage.Attachment,
    storage.read_attachment,
    namespaced=False,
)

_RESOURCE = "resource.k8s.io/v1"
DEVICE_CLASS = Kind(
    "DeviceClass",
    _RESOURCE,
    "deviceclasses",
    wire_devices.DeviceClass,
    devices.read_device_class,
    namespaced=False,
)
SLICE = Kind(
    "ResourceSlice",
    _RESOURCE,
    "resourceslices",
    wire_devices.ResourceSlice,
    devices.read_slice,
    namespaced=False,
)
DEVICE_TAINT_RULE = Kind(
    "DeviceTaintRule",
    _RESOURCE,
    "devicetaintrules",
    wire_devices.DeviceTaintRule,
    devices.read_taint_rule,
    namespaced=False,
)
RESOURCE_CLAIM = Kind(
    "ResourceClaim",
    _RESOURCE,
    "resourceclaims",
    wire_devices.ResourceClaim,
    resource_claims.read_resource_claim,
)
CLAIM_TEMPLATE = Kind(
    "ResourceClaimTemplate",
    _RESOURCE,
    "resourceclaimtemplates",
    wire_devices.ResourceClaimTemplate,
    resource_claims.read_template,
)
"""Only the simulator's controllers read it."""

POD_GROUPS = (
    Kind(
        gangs.COSCHEDULING_KIND,
        "scheduling.x-k8s.io/v1alpha1",
        "podgroups",
        wire_gangs.CoschedulingGroup,
        gangs.read_coscheduling_group,
    ),
    Kind(
        gangs.VOLCANO_KIND,
        "scheduling.volcano.sh/v1beta1",
        "podgroups",
        wire_gangs.VolcanoGroup,
        gangs.read_volcano_group,
    ),
    Kind(
        gangs.NATIVE_KIND,
        "scheduling.k8s.io/v1beta1",
        "podgroups",
        wire_gangs.NativeGroup,
        gangs.read_native_group,
    ),
)
DEVICES: tuple[Kind[Any], ...] = (DEVICE_CLASS, SLICE, DEVICE_TAINT_RULE, RESOURCE_CLAIM)
STORAGE = (CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, CSI_DRIVER, CAPACITY, ATTACHMENT)
WORKLOADS = (REPLICATION_CONTROLLER, REPLICA_SET, STATEFUL_SET)
REQUIRED: tuple[Kind[Any], ...] = (NAMESPACE, NODE, POD, SERVICE, *WORKLOADS, BUDGET, *STORAGE)
OPTIONAL: tuple[Kind[Any], ...] = (*DEVICES, *POD_GROUPS)
"""A cluster need not serve these. Only the pods that use them depend on them."""
KINDS: tuple[Kind[Any], ...] = (*REQUIRED, *OPTIONAL, CLAIM_TEMPLATE)
BY_NAME = {kind.name: kind for kind in KINDS}
