"""The kinds that questions read: the scheduler's own, and those from which pods are made."""

from typing import Any, NoReturn

from scheduler.loader.schema import wire_extras
from scheduler.model import kinds, wire
from scheduler.model.kinds import Kind


def _no_record(item: wire.Object) -> NoReturn:
    raise TypeError(f"the engine has no record for {item.metadata.name}")


def _kind(
    name: str, version: str, resource: str, fields: type[wire.Object], namespaced: bool = True
) -> Kind[Any]:
    return Kind(name, version, resource, fields, _no_record, namespaced)


ADMISSION_KINDS = (
    _kind(
        "PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", wire_extras.PriorityClass, False
    ),
    _kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", wire_extras.RuntimeClass, False),
    _kind("LimitRange", "v1", "limitranges", wire_extras.LimitRange),
)
ADMISSION_INPUTS = ("PriorityClass", "RuntimeClass", "StorageClass", "LimitRange")
_CONTROLLER_KINDS = (
    _kind("Deployment", "apps/v1", "deployments", wire.Selecting),
    _kind("DaemonSet", "apps/v1", "daemonsets", wire.Selecting),
    _kind("Job", "batch/v1", "jobs", wire.Selecting),
    _kind("CronJob", "batch/v1", "cronjobs", wire.Object),
)
READ_KINDS = {kind.name: kind for kind in (*kinds.KINDS, *ADMISSION_KINDS, *_CONTROLLER_KINDS)}
WORKLOAD_KINDS = tuple(kind.name for kind in (*_CONTROLLER_KINDS, *kinds.WORKLOADS))
