"""What applying a workload's file to a cluster would do to the pods that it has there."""

import logging
from collections.abc import Iterable

from msgspec import structs

from scheduler.loader.entries import Entry, Key
from scheduler.loader.templates import Workload
from scheduler.model import kinds
from scheduler.model.pod import Pod, PodSpec
from scheduler.sim.controllers.ownership import TEMPLATE_HASH
from scheduler.sim.controllers.replicas import Replicas
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)

_SCALED = ("Deployment", "ReplicaSet", "ReplicationController")


def rolled_out(entries: Iterable[Entry]) -> ObjectSet:
    """The objects, without the cluster's pods that a workload in a file replaces or scales away."""
    objects = ObjectSet(given := list(entries))
    ending = _ending(objects)
    return ObjectSet(each for each in given if each.key not in ending) if ending else objects


def _ending(objects: ObjectSet) -> set[Key]:
    ending: set[Key] = set()
    for workload in (each for each in objects.workloads if not each.entry.trusted):
        owned = objects.ownership.pods.get(workload.entry.key, ())
        pods = [p for p in owned if (e := objects.entry("Pod", p.namespace, p.name)) and e.trusted]
        if not pods:
            continue
        replicas = Replicas(objects, workload)
        kept = [pod for pod in pods if _is_current(objects, replicas, pod)]
        if workload.kind in _SCALED:
            kept = sorted(kept, key=lambda pod: not pod.node_name)[: workload.replicas]
        if gone := {pod.name for pod in pods} - {pod.name for pod in kept}:
            ending |= {("Pod", workload.namespace, name) for name in gone}
            logger.warning(
                "%s ends %d of its pods. The answer is for after that; lint checks the rollout.",
                workload.entry.title,
                len(gone),
            )
    return ending


def _is_current(objects: ObjectSet, replicas: Replicas, pod: Pod) -> bool:
    workload = replicas.workload
    match workload.kind:
        case "Deployment":
            return pod.labels.get(TEMPLATE_HASH) == replicas.mint(0).pod.labels[TEMPLATE_HASH]
        case "StatefulSet":
            ordinal = _ordinal(workload, pod)
            return ordinal is not None and _rules(pod) == _rules(replicas.mint(ordinal).pod)
        case "DaemonSet" if entry := objects.entry(kinds.NODE.name, "", pod.node_name):
            node = objects.record(entry)
            return replicas.runs_on(node) and _rules(pod) == _rules(replicas.on_node(node).pod)
    return True


def _ordinal(workload: Workload, pod: Pod) -> int | None:
    """A StatefulSet pod's ordinal, or None if that is outside the set's range."""
    digits = pod.name.rpartition("-")[2]
    return int(digits) if digits.isdecimal() and int(digits) in workload.ordinals else None


def _rules(pod: Pod) -> PodSpec:
    return structs.replace(
        pod.spec,
        controller=None,
        images=(),
        volume_images=(),
        tolerations=(),
        gang=None,
        plain=True,
    )
