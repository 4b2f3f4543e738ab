"""Chooses the checks for each kind. A pod template is validated as a pod."""

from scheduler.loader.entries import Object
from scheduler.loader.schema.input_kinds import (
    HORIZONTAL_AUTOSCALER,
    READ_KINDS,
    SCALED_OBJECT,
    WORKLOAD_KINDS,
)
from scheduler.loader.templates import mapping_at, template_path
from scheduler.loader.validation import containers, controllers, devices, names, storage
from scheduler.model import syntax, validation, wire
from scheduler.model.syntax import Faults, each, one_of

_HIGHEST_USER_PRIORITY = 1_000_000_000
_QUOTA_SCOPES = (
    *("Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass"),
    *("CrossNamespacePodAffinity", "VolumeAttributesClass"),
)
_AUTOSCALER = HORIZONTAL_AUTOSCALER.name  # every version has the fields that are read


def placement_faults(item: Object, *, stored: bool, strict: bool) -> Faults:
    """Faults in the fields that say which pods go where. See `model.validation` for `strict`."""
    kind, spec = item["kind"], item.get("spec", {})
    version = READ_KINDS[kind].api_version
    if strict and item.get("apiVersion", version) != version and kind != _AUTOSCALER:
        name = READ_KINDS[kind].in_manifests
        yield f"apiVersion: a {name} is in {version}, not {item['apiVersion']}"
    if issubclass(READ_KINDS[kind].wire_type, wire.Selecting):
        yield from validation.selector_faults(spec, "selector", "spec", strict)
    if kind in (*WORKLOAD_KINDS, "Pod"):
        pod, path = mapping_at(item, template_path(kind)), f"{template_path(kind)}.spec".lstrip(".")
        unmerged = () if stored and kind == "Pod" else mapping_at(pod, "metadata.labels")
        yield from validation.pod_faults(pod.get("spec", {}), path, strict, unmerged)
        yield from devices.claim_use_faults(pod.get("spec", {}), path)
    elif kind == "Node":
        yield from validation.taint_faults(spec, strict)
    elif not stored:
        yield from devices.device_faults(item)
    if not strict:
        return
    if kind in WORKLOAD_KINDS:
        yield from controllers.count_faults(item)
    elif kind == "PodDisruptionBudget":
        yield from _budget_faults(spec)
    elif kind == _AUTOSCALER:
        yield from syntax.in_range(spec, "minReplicas", "spec", 0)
        least = max(spec.get("minReplicas", 1), 1)
        yield from syntax.in_range({"maxReplicas": 0} | spec, "maxReplicas", "spec", least)
        yield from _target_faults(spec, "kind", "name")
    elif kind == SCALED_OBJECT.name:
        yield from syntax.in_range(spec, "minReplicaCount", "spec", 0)
        least = max(spec.get("minReplicaCount", 0), 0)
        yield from syntax.in_range(
            {"maxReplicaCount": 100} | spec, "maxReplicaCount", "spec", least
        )
        yield from _target_faults(spec, "name")
    elif kind == "ResourceQuota":
        yield from _scope_faults(spec)
    elif kind == "PersistentVolume" and "nodeAffinity" in spec:
        required = spec["nodeAffinity"].get("required", {})
        yield from validation.node_selector_faults(required, "spec.nodeAffinity.required", strict)
    elif kind == "StorageClass" and "volumeBindingMode" in item:
        modes = ("Immediate", "WaitForFirstConsumer")
        yield from one_of(item["volumeBindingMode"], modes, "volumeBindingMode")


def other_faults(item: Object) -> Faults:
    """Faults that do not change where pods go. Only lint reports them."""
    kind, metadata = item["kind"], item.get("metadata", {})
    yield from names.name_faults(item)
    yield from syntax.labels(metadata.get("labels", {}), "metadata.labels")
    if kind in WORKLOAD_KINDS:
        path = template_path(kind)
        yield from controllers.controller_faults(item)
        labels = f"{path}.metadata.labels"
        yield from syntax.labels(mapping_at(item, labels), labels)
        yield from _pod_faults(mapping_at(item, f"{path}.spec"), f"{path}.spec")
        for claim, here in each(item.get("spec", {}), "volumeClaimTemplates", "spec"):
            yield from storage.claim_faults(claim.get("spec", {}), f"{here}.spec")
    elif kind == "Pod":
        yield from _pod_faults(item.get("spec", {}), "spec")
    elif kind == "PersistentVolumeClaim":
        yield from storage.claim_faults(item.get("spec", {}), "spec")
    elif kind == "PersistentVolume":
        yield from storage.volume_faults(item.get("spec", {}))
    elif kind == "PriorityClass" and not metadata.get("name", "").startswith("system-"):
        yield from syntax.in_range(item, "value", "", -(2**31), _HIGHEST_USER_PRIORITY)
    elif kind == "StorageClass":
        yield from syntax.label_key(item.get("provisioner", "").lower(), "provisioner")


def _pod_faults(spec: Object, path: str) -> Faults:
    yield from containers.container_faults(spec, path)
    for field in ("nodeName", "priorityClassName", "runtimeClassName"):
        if spec.get(field):
            yield from syntax.subdomain(spec[field], f"{path}.{field}")
    if spec.get("nodeName") and spec.get("schedulingGates"):
        yield f"{path}.nodeName: cannot be set while there are schedulingGates"
    if spec.get("overhead") and not spec.get("runtimeClassName"):
        yield f"{path}.overhead: comes only from a runtimeClassName"
    volumes = list(each(spec, "volumes", path))
    yield from syntax.unique(((v.get("name"), f"{here}.name") for v, here in volumes), "name")
    for volume, here in volumes:
        yield from syntax.dns_label(volume.get("name", ""), f"{here}.name")
        if not volume.get("persistentVolumeClaim", {"claimName": True}).get("claimName"):
            yield f"{here}.persistentVolumeClaim.claimName: must not be empty"


def _target_faults(spec: Object, *fields: str) -> Faults:
    target = spec.get("scaleTargetRef", {})
    return (
        f"spec.scaleTargetRef.{each}: must not be empty" for each in fields if not target.get(each)
    )


def _scope_faults(spec: Object) -> Faults:
    for scope, path in each(spec, "scopes", "spec"):
        yield from one_of(scope, _QUOTA_SCOPES, path)
    for term, path in each(spec.get("scopeSelector", {}), "matchExpressions", "spec.scopeSelector"):
        yield from one_of(term.get("scopeName", ""), _QUOTA_SCOPES, f"{path}.scopeName")
        operators = ("In", "NotIn", "Exists", "DoesNotExist")
        yield from one_of(term.get("operator", ""), operators, f"{path}.operator")


def _budget_faults(spec: Object) -> Faults:
    given = [field for field in ("minAvailable", "maxUnavailable") if field in spec]
    if len(given) == 2:
        yield "spec.maxUnavailable: cannot be set beside minAvailable"
    for field in given:
        yield from syntax.count_or_percent(spec[field], f"spec.{field}")
    if (policy := spec.get("unhealthyPodEvictionPolicy")) is not None:
        yield from one_of(
            policy, ("IfHealthyBudget", "AlwaysAllow"), "spec.unhealthyPodEvictionPolicy"
        )
