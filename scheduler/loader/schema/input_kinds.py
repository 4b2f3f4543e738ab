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
    _kind("ResourceQuota", "v1", "resourcequotas", wire_extras.Quota),
)
ADMISSION_INPUTS = ("PriorityClass", "RuntimeClass", "StorageClass", "LimitRange")
HORIZONTAL_AUTOSCALER = _kind(
    "HorizontalPodAutoscaler",
    "autoscaling/v2",
    "horizontalpodautoscalers",
    wire_extras.HorizontalAutoscaler,
)
SCALED_OBJECT = _kind("ScaledObject", "keda.sh/v1alpha1", "scaledobjects", wire_extras.ScaledObject)
"""Read only from files. In a cluster, KEDA has made a HorizontalPodAutoscaler of it."""
_CONTROLLER_KINDS = (
    _kind("Deployment", "apps/v1", "deployments", wire.Selecting),
    _kind("DaemonSet", "apps/v1", "daemonsets", wire.Selecting),
    _kind("Job", "batch/v1", "jobs", wire.Selecting),
    _kind("CronJob", "batch/v1", "cronjobs", wire.Object),
)
LISTED_KINDS = (*kinds.KINDS, *ADMISSION_KINDS, *_CONTROLLER_KINDS, HORIZONTAL_AUTOSCALER)
READ_KINDS = {kind.name: kind for kind in (*LISTED_KINDS, SCALED_OBJECT)}
WORKLOAD_KINDS = tuple(kind.name for kind in (*_CONTROLLER_KINDS, *kinds.WORKLOADS))
