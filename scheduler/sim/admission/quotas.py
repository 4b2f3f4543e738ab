"""What a pod or claim takes of a ResourceQuota, and which quotas it falls under."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.loader.schema import wire_extras
from scheduler.loader.validation.containers import is_extended
from scheduler.model import wire_storage
from scheduler.model.quantity import parse_list
from scheduler.model.requests import Amounts
from scheduler.model.selectors import Requirement
from scheduler.sim.admission.sizes import container_sizes, pod_size, with_overhead

ONE = 1000
POD_COUNT = "count/pods"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_MUST_BE_SPECIFIED = ("cpu", "memory")
_SCOPES_WITH_VALUES = ("PriorityClass", "VolumeAttributesClass")


class Usage(NamedTuple):
    amounts: Amounts
    """In thousandths, under every name by which a quota can limit them."""
    scopes: Mapping[str, str | None]
    """The scopes that it is in. One that has values is listed even if it has no value for it."""
    unspecified: Mapping[str, list[str]] = {}
    """By the name in a quota, the containers that such a quota would refuse."""


class Quota(NamedTuple):
    key: str
    hard: Amounts
    scopes: tuple[Requirement, ...]

    @classmethod
    def read(cls, key: str, spec: wire_extras.QuotaSpec) -> "Quota":
        terms = spec.scope_selector.match_expressions
        scopes = [Requirement(name, "Exists") for name in spec.scopes]
        scopes += (Requirement(each.scope_name, each.operator, each.values) for each in terms)
        return cls(key, parse_list(spec.hard), tuple(scopes))

    def covers(self, usage: Usage) -> bool:
        return all(
            each.key in usage.scopes
            and (each.key not in _SCOPES_WITH_VALUES or each.accepts(usage.scopes[each.key]))
            for each in self.scopes
        )


def pod_usage(pod: wire_extras.ScopedPod) -> Usage:
    spec, size = pod.spec, pod_size(pod)
    sized = any(each.get(resource) for each in size for resource in _MUST_BE_SPECIFIED)
    scopes: dict[str, str | None] = {
        "PriorityClass": spec.priority_class_name or None,
        "NotBestEffort" if sized else "BestEffort": None,
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating": None,
    }
    if _looks_across_namespaces(spec):
        scopes["CrossNamespacePodAffinity"] = None
    if pod.status.phase in ("Succeeded", "Failed"):
        return Usage({POD_COUNT: ONE}, scopes)
    requests, limits = with_overhead(size, spec)
    amounts = {POD_COUNT: ONE, "pods": ONE}
    amounts |= {f"limits.{name}": limits[name] for name in _COMPUTE if name in limits}
    for name, amount in requests.items():
        amounts[f"requests.{name}"] = amount
        if not is_extended(name):
            amounts[name] = amount
    return Usage(amounts, scopes, _unspecified(spec))


def claim_usage(claim: wire_storage.Claim) -> Usage:
    spec = claim.spec
    size = parse_list(spec.resources.requests).get("storage", 0)
    amounts = {"persistentvolumeclaims": ONE, "requests.storage": size}
    if storage_class := claim.metadata.annotations.get(_CLASS_ANNOTATION, spec.storage_class_name):
        prefix = f"{storage_class}.storageclass.storage.k8s.io/"
        amounts |= {prefix + name: amount for name, amount in amounts.items()}
    amounts["count/persistentvolumeclaims"] = ONE
    return Usage(amounts, {"VolumeAttributesClass": spec.volume_attributes_class_name or None})


def _unspecified(spec: wire_extras.ScopedPodSpec) -> dict[str, list[str]]:
    missing: dict[str, list[str]] = {}
    if spec.resources.requests or spec.resources.limits:
        return missing
    for container, size in container_sizes(spec):
        for resource in _MUST_BE_SPECIFIED:
            names = [] if resource in size.requests else [resource, f"requests.{resource}"]
            for name in names + ([] if resource in size.limits else [f"limits.{resource}"]):
                missing.setdefault(name, []).append(container)
    return missing


def _looks_across_namespaces(spec: wire_extras.ScopedPodSpec) -> bool:
    return any(
        term.namespaces or term.namespace_selector is not None
        for each in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
        for term in (*each.required, *(weighted.pod_affinity_term for weighted in each.preferred))
    )
