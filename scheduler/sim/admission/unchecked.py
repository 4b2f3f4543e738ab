"""Warns of the quotas that bear on an answer and that admission here does not enforce."""

from collections import Counter
from collections.abc import Iterator

from scheduler.loader.entries import Entry
from scheduler.loader.schema.input_kinds import READ_KINDS, WORKLOAD_KINDS
from scheduler.model import kinds
from scheduler.sim.admission.quotas import ONE
from scheduler.sim.objects import ObjectSet

_OF_DEVICES = ("resource.k8s.io/devices", "count/resourceclaims.resource.k8s.io")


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
