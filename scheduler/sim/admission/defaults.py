"""What the API server adds to an object on creation, as far as scheduling reads it."""

from collections.abc import Mapping

from scheduler.errors import InputError
from scheduler.loader.entries import Object
from scheduler.loader.schema.input_kinds import ADMISSION_INPUTS
from scheduler.model import wire
from scheduler.model.requests import Resize, container_total
from scheduler.model.strict import convert
from scheduler.model.validation import pod_terms

_SYSTEM_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}
_DEFAULT_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Admission:
    """The PriorityClasses, RuntimeClasses, StorageClasses and LimitRanges that admission uses."""

    def __init__(self, items: list[Object], assume_classes: bool = False) -> None:
        self._assume_classes = assume_classes
        self._by_kind = {k: [i for i in items if i["kind"] == k] for k in ADMISSION_INPUTS}

    def all(self, kind: str) -> list[Object]:
        return self._by_kind[kind]

    def find(self, kind: str, name: str) -> Object | None:
        return next((each for each in self.all(kind) if each["metadata"]["name"] == name), None)

    def named(self, kind: str, name: str, path: str) -> Object:
        found = self.find(kind, name)
        if found is None and not self._assume_classes:
            raise InputError(f"{path}: there is no {kind} {name} among the objects")
        return found or {}


def apply_defaults(item: Object, classes: Admission) -> None:
    metadata = item["metadata"]
    match item["kind"]:
        case "Namespace":
            metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = metadata["name"]
        case "Node":
            status = item.setdefault("status", {})
            status.setdefault("allocatable", status.get("capacity", {}))
        case "ReplicationController":
            spec = item.setdefault("spec", {})
            spec.setdefault(
                "selector", spec.get("template", {}).get("metadata", {}).get("labels", {})
            )
        case "PersistentVolume" if "claimRef" not in item.get("spec", {}):
            item.setdefault("status", {}).setdefault("phase", "Available")
        case "PersistentVolumeClaim":
            _apply_default_storage_class(item, classes)
        case "Pod":
            spec = item.setdefault("spec", {})
            _default_containers(spec)
            _default_pod_level_requests(spec)
            _apply_limit_ranges(spec, metadata["namespace"], classes)
            _merge_label_keys(spec, metadata.get("labels", {}))
            _apply_priority_class(spec, classes)
            _add_default_tolerations(spec)
            _apply_runtime_class(spec, classes)


def _default_containers(spec: Object) -> None:
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        resources = container.setdefault("resources", {})
        resources["requests"] = {**resources.get("limits", {}), **resources.get("requests", {})}
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)


def _default_pod_level_requests(spec: Object) -> None:
    resources = spec.get("resources", {})
    if resources.get("limits"):
        total = container_total(convert(spec, wire.PodSpec, "spec"), Resize(), {})
        of_containers = {name: f"{total[name]}m" for name in ("cpu", "memory") if name in total}
        resources["requests"] = resources["limits"] | of_containers | resources.get("requests", {})


def _apply_limit_ranges(spec: Object, namespace: str, classes: Admission) -> None:
    ranges = (
        each for each in classes.all("LimitRange") if each["metadata"]["namespace"] == namespace
    )
    for limit in (limit for each in ranges for limit in each.get("spec", {}).get("limits", ())):
        if limit.get("type") == "Container":
            limits = limit.get("max", {}) | limit.get("default", {})
            requests = limit.get("min", {}) | limits | limit.get("defaultRequest", {})
            for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
                resources = container["resources"]
                resources["limits"] = limits | resources.get("limits", {})
                resources["requests"] = requests | resources["requests"]


def _apply_default_storage_class(claim: Object, classes: Admission) -> None:
    """The newest default wins, and of those the first by name."""
    defaults = [
        each["metadata"]
        for each in classes.all("StorageClass")
        if "true" in map(each["metadata"].get("annotations", {}).get, _DEFAULT_CLASS_ANNOTATIONS)
    ]
    if defaults:
        defaults.sort(key=lambda each: each["name"])
        chosen = max(defaults, key=lambda each: str(each.get("creationTimestamp", "now")))
        claim.setdefault("spec", {}).setdefault("storageClassName", chosen["name"])


def _merge_label_keys(spec: Object, labels: Mapping[str, str]) -> None:
    for term, _ in pod_terms(spec, ""):
        if "labelSelector" in term:
            term["labelSelector"].setdefault("matchExpressions", []).extend(
                {"key": key, "operator": operator, "values": [labels[key]]}
                for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
                for key in term.get(field, ())
                if key in labels
            )


def _apply_priority_class(spec: Object, classes: Admission) -> None:
    if "priority" in spec:
        return
    name = spec.get("priorityClassName")
    if name in _SYSTEM_PRIORITIES:
        chosen: Object = {"value": _SYSTEM_PRIORITIES[name]}
    elif name:
        chosen = classes.named("PriorityClass", name, "spec.priorityClassName")
    else:
        defaults = [each for each in classes.all("PriorityClass") if each.get("globalDefault")]
        chosen = min(defaults, key=lambda each: each.get("value", 0), default={})
        spec["priorityClassName"] = chosen.get("metadata", {}).get("name", "")
    spec["priority"] = chosen.get("value", 0)
    spec.setdefault("preemptionPolicy", chosen.get("preemptionPolicy", ""))


def _apply_runtime_class(spec: Object, classes: Admission) -> None:
    name = spec.get("runtimeClassName")
    if not name or ("overhead" in spec and not classes.find("RuntimeClass", name)):
        return
    chosen = classes.named("RuntimeClass", name, "spec.runtimeClassName")
    scheduling = chosen.get("scheduling", {})
    spec.setdefault("overhead", chosen.get("overhead", {}).get("podFixed", {}))
    spec["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
    spec["tolerations"] = spec.get("tolerations", []) + scheduling.get("tolerations", [])


def _add_default_tolerations(spec: Object) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in _DEFAULT_TOLERATIONS:
        if not any(
            each.get("key", "") in (key, "") and each.get("effect", "") in ("NoExecute", "")
            for each in tolerations
        ):
            tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute"})
