"""Cuts an object down to what questions read: no env, commands, secrets' names or the like."""

from collections.abc import Callable

from scheduler.loader.autoscalers import PAUSED_REPLICAS
from scheduler.loader.entries import Object
from scheduler.loader.hooks import HOOK_ANNOTATIONS
from scheduler.loader.schema.input_kinds import WORKLOAD_KINDS
from scheduler.loader.schema.kind_shapes import shape_of
from scheduler.loader.templates import mapping_at, template_path
from scheduler.model.annotations import LAST_APPLIED
from scheduler.model.gangs import VOLCANO_ANNOTATION, VOLCANO_TASK
from scheduler.model.resource_claims import EXTENDED_RESOURCE_CLAIM
from scheduler.model.shapes import trimmed

READ_ANNOTATIONS = (
    "tessera.dev/",
    "karpenter.sh/do-not-",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "kubernetes.io/config.mirror",
    "scheduler.alpha.kubernetes.io/node-selector",
    "pv.kubernetes.io/bind-completed",
    "volume.kubernetes.io/selected-node",
    "volume.beta.kubernetes.io/storage-class",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
    *HOOK_ANNOTATIONS,
    PAUSED_REPLICAS,
    VOLCANO_ANNOTATION,
    VOLCANO_TASK,
    EXTENDED_RESOURCE_CLAIM,
)
"""The prefixes of the annotations that Tessera itself reads. A snapshot always keeps them."""
# They are opaque, and may hold secrets.
_DRIVERS_PARAMETERS = {
    "DeviceClass": "spec",
    "ResourceClaim": "spec.devices",
    "ResourceClaimTemplate": "spec.spec.devices",
}
_POD_CONDITIONS = ("Ready", "PodScheduled", "DisruptionTarget", "PodResizePending")


def trim(whole: Object, annotations: tuple[str, ...]) -> Object:
    """Keeps the annotations with these prefixes, but never kubectl's copy of the whole object."""
    kind = whole["kind"]
    item: Object = trimmed(whole, shape_of(kind))
    holders = [item]
    if kind in (*WORKLOAD_KINDS, "Pod"):
        pod = mapping_at(item, template_path(kind))
        holders += (pod, *item.get("spec", {}).get("volumeClaimTemplates", ()))
        holders += _trim_volumes(pod.get("spec", {}))
        _trim_status(item.get("status", {}), kind)
    elif kind == "Node":
        _keep(item.get("status", {}), "conditions", lambda each: each.get("type") == "Ready")
    elif kind in _DRIVERS_PARAMETERS:
        mapping_at(item, _DRIVERS_PARAMETERS[kind]).pop("config", None)
    for metadata in (each.get("metadata", {}) for each in holders):
        given = metadata.pop("annotations", {})
        kept = {k: v for k, v in given.items() if k.startswith(annotations) and k != LAST_APPLIED}
        if kept:
            metadata["annotations"] = kept
    return item


def _trim_volumes(spec: Object) -> list[Object]:
    """Drops the volumes, such as Secrets, left with only a name. Returns the claim templates."""
    _keep(spec, "volumes", lambda each: len(each) > 1)
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        _keep(container, "volumeMounts", bool)
    return [mapping_at(each, "ephemeral.volumeClaimTemplate") for each in spec.get("volumes", ())]


def _trim_status(status: Object, kind: str) -> None:
    if kind == "Pod":
        _keep(status, "conditions", lambda each: each.get("type") in _POD_CONDITIONS)
    else:
        _keep(status, "conditions", lambda _: kind == "Job")
    for condition in status.get("conditions", ()):
        if condition.get("type") != "PodScheduled":
            condition.pop("message", None)
    for field in ("containerStatuses", "initContainerStatuses"):
        _keep(status, field, lambda each: "resources" in each)


def _keep(parent: Object, field: str, wanted: Callable[[Object], bool]) -> None:
    if kept := list(filter(wanted, parent.pop(field, ()))):
        parent[field] = kept
