"""Warns of what bears on an answer, and admission here does not enforce."""

from collections import Counter
from collections.abc import Container, Iterator

from scheduler.loader.entries import Entry
from scheduler.loader.schema.input_kinds import READ_KINDS, WORKLOAD_KINDS
from scheduler.model import kinds, wire
from scheduler.sim.admission.quotas import ONE
from scheduler.sim.objects import ObjectSet

_OF_DEVICES = ("resource.k8s.io/devices", "count/resourceclaims.resource.k8s.io")
_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"


def unchecked_namespaces(objects: ObjectSet, with_new_pods: Container[str]) -> Iterator[str]:
    for entry in (each for each in objects.entries("Namespace") if each.name in with_new_pods):
        metadata = entry.view(wire.Object).metadata
        if metadata.deletion_timestamp:
            yield f"{entry.title} is being deleted, so a cluster would create no pod in it."
        if metadata.annotations.get(_NODE_SELECTOR):
            yield f"{entry.title} has a node selector for its new pods, which is not applied."


def unchecked_quotas(objects: ObjectSet, *others: Entry) -> Iterator[str]:
    """`others` are workloads that would be created too."""
    namespaces = {each.namespace for each in objects.entries("ResourceQuota")}
    if not namespaces:
        return
    workloads = [*objects.entries(*WORKLOAD_KINDS), *others]
    counts = Counter((each.namespace, _count_name(each.kind)) for each in workloads)
    new = {(each.namespace, _count_name(each.kind)) for each in workloads if not each.stored}
    claiming = {pod.namespace for pod in objects.of(kinds.POD) if pod.resource_claims}
    for namespace in sorted(namespaces):
        for quota in objects.bounds.quotas_of(namespace):
            for name, most in quota.hard.items():
                too_many = (namespace, name) in new and counts[namespace, name] * ONE > most
                if too_many or (name.endswith(_OF_DEVICES) and namespace in claiming):
                    yield (
                        f"ResourceQuota {quota.key} limits {name}, which is not simulated. "
                        "Fewer pods may be created than the answer has."
                    )


def _count_name(kind: str) -> str:
    known = READ_KINDS[kind]
    return f"count/{known.resource}.{known.api_version.rpartition('/')[0]}".rstrip(".")
