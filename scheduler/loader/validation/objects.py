"""The rules of each kind. A template is held to the rules of the pods that are made from it."""

from scheduler.loader.entries import Object
from scheduler.loader.schema.input_kinds import WORKLOAD_KINDS
from scheduler.loader.templates import mapping_at, template_path
from scheduler.loader.validation import containers, controllers, placement, storage, syntax
from scheduler.loader.validation.syntax import each
from scheduler.model.validation import Faults, one_of

_HIGHEST_USER_PRIORITY = 1_000_000_000


def placement_faults(item: Object, stored: bool) -> Faults:
    """In the fields that say which pods go where."""
    kind, spec = item["kind"], item.get("spec", {})
    if kind in WORKLOAD_KINDS:
        yield from controllers.count_faults(item)
    if kind in (*WORKLOAD_KINDS, "Pod"):
        path = template_path(kind)
        pod = mapping_at(item, path)
        unmerged = set() if stored and kind == "Pod" else set(mapping_at(pod, "metadata.labels"))
        yield from placement.pod_faults(pod.get("spec", {}), unmerged, f"{path}.spec".lstrip("."))
    elif kind == "Node":
        yield from _taint_faults(spec)
    elif kind == "PodDisruptionBudget":
        yield from _budget_faults(spec)
    elif kind == "PersistentVolume" and "nodeAffinity" in spec:
        yield from storage.affinity_faults(spec["nodeAffinity"].get("required", {}))
    elif kind == "StorageClass" and "volumeBindingMode" in item:
        modes = ("Immediate", "WaitForFirstConsumer")
        yield from one_of(item["volumeBindingMode"], modes, "volumeBindingMode")


def other_faults(item: Object) -> Faults:
    """Those that a question can look past."""
    kind, metadata = item["kind"], item.get("metadata", {})
    is_name = (
        syntax.dns_label if kind in ("Namespace", "Service", "StatefulSet") else syntax.subdomain
    )
    if kind != "CSIDriver":
        yield from is_name(metadata.get("name", ""), "metadata.name")
    if "namespace" in metadata:
        yield from syntax.dns_label(metadata["namespace"], "metadata.namespace")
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


def _taint_faults(spec: Object) -> Faults:
    taints = list(each(spec, "taints", "spec"))
    for taint, here in taints:
        yield from syntax.label_key(taint.get("key", ""), f"{here}.key")
        yield from syntax.label_value(taint.get("value", ""), f"{here}.value")
    pairs = (((taint.get("key"), taint.get("effect")), here) for taint, here in taints)
    yield from syntax.unique(pairs, "key and effect")


def _budget_faults(spec: Object) -> Faults:
    yield from syntax.selector(spec.get("selector", {}), "spec.selector")
    given = [field for field in ("minAvailable", "maxUnavailable") if field in spec]
    if len(given) == 2:
        yield "spec.maxUnavailable: cannot be set beside minAvailable"
    for field in given:
        yield from syntax.count_or_percent(spec[field], f"spec.{field}")
    if (policy := spec.get("unhealthyPodEvictionPolicy")) is not None:
        yield from one_of(
            policy, ("IfHealthyBudget", "AlwaysAllow"), "spec.unhealthyPodEvictionPolicy"
        )
