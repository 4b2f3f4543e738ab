"""Every kind of object that scheduling reads. Watches and file readers work from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from scheduler.model import groupings, storage, wire, wire_storage
from scheduler.model.node import read_node
from scheduler.model.pod import read_pod


class Record(Protocol):
    @property
    def key(self) -> str: ...


R = TypeVar("R", bound=Record)


@dataclass(frozen=True, eq=False)
class Kind(Generic[R]):
    name: str
    api_version: str
    resource: str
    wire_type: type[wire.Object]
    read: Callable[[Any], R]
    namespaced: bool = True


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

STORAGE = (CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, CSI_DRIVER, CAPACITY, ATTACHMENT)
WORKLOADS = (REPLICATION_CONTROLLER, REPLICA_SET, STATEFUL_SET)
KINDS: tuple[Kind[Any], ...] = (NAMESPACE, NODE, POD, SERVICE, *WORKLOADS, BUDGET, *STORAGE)
BY_NAME = {kind.name: kind for kind in KINDS}
