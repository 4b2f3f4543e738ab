"""The bounds that a HorizontalPodAutoscaler or KEDA's ScaledObject sets on a workload."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from scheduler.loader.entries import Entry, Key
from scheduler.loader.schema import wire_extras
from scheduler.loader.schema.input_kinds import HORIZONTAL_AUTOSCALER, SCALED_OBJECT

SCALED_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
PAUSED_REPLICAS = "autoscaling.keda.sh/paused-replicas"


class Autoscaler(NamedTuple):
    entry: Entry
    least: int
    most: int

    def scale(self, replicas: int) -> int:
        """The nearest count that it allows. A count of 0 turns a HorizontalPodAutoscaler off."""
        if not replicas and self.entry.kind == HORIZONTAL_AUTOSCALER.name:
            return 0
        return max(self.least, min(replicas, self.most))


def autoscalers_among(entries: Iterable[Entry]) -> dict[Key, Autoscaler]:
    """By the workload that each scales. A file's overrules a cluster's, such as KEDA's own."""
    kinds = (HORIZONTAL_AUTOSCALER.name, SCALED_OBJECT.name)
    found = sorted((e for e in entries if e.kind in kinds), key=lambda each: not each.trusted)
    return dict(map(_read, found))


def with_replicas(workload: Entry, replicas: int) -> Entry:
    body = workload.body
    body["spec"] = body.get("spec", {}) | {"replicas": replicas}
    return structs.replace(workload, data=body)


def _read(entry: Entry) -> tuple[Key, Autoscaler]:
    with entry.blamed():
        if entry.kind == HORIZONTAL_AUTOSCALER.name:
            spec = entry.view(wire_extras.HorizontalAutoscaler).spec
            target, least, most = spec.scale_target_ref, spec.min_replicas, spec.max_replicas
        else:
            keda = entry.view(wire_extras.ScaledObject)
            target = keda.spec.scale_target_ref
            least, most = keda.spec.min_replica_count, keda.spec.max_replica_count
            if (paused := keda.metadata.annotations.get(PAUSED_REPLICAS, "")).isdecimal():
                least = most = int(paused[:18])
    return (target.kind, entry.namespace, target.name), Autoscaler(entry, least, most)
