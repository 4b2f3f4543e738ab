"""The pods that controllers would create.

`Replicas(objects, workload)` mints one workload's pods; `expand` adds all that are missing.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from scheduler.errors import InputError
from scheduler.loader.limits import MAX_REPLICAS
from scheduler.loader.templates import Workload
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.wording import listed
from scheduler.sim.controllers.creation import Creation
from scheduler.sim.controllers.injection import shortfall
from scheduler.sim.controllers.replicas import Replica, Replicas
from scheduler.sim.objects import ObjectSet

__all__ = ["Replica", "Replicas", "Workload", "expand"]

logger = logging.getLogger(__name__)


def expand(objects: ObjectSet) -> ObjectSet:
    """A copy with every workload's missing pods, and the ReplicaSets and claims that they need.

    They follow the given objects in `records`, in file order. Pods that admission refuses are
    there too, and listed in `refused`.
    """
    existing = {workload: _existing_pods(objects, workload) for workload in objects.workloads}
    _refuse_too_many(existing, len(objects.of(kinds.NODE)))
    # A StatefulSet's pods have no choice of name, so the others give way.
    taken: defaultdict[str, set[str]] = defaultdict(set)
    for workload in existing:
        if workload.kind == "StatefulSet":
            taken[workload.namespace].update(f"{workload.name}-{i}" for i in workload.ordinals)
    creation = Creation(objects)
    for workload, pods in existing.items():
        try:
            for i, replica in enumerate(
                _missing(objects, workload, pods, taken[workload.namespace])
            ):
                if not i and (warning := shortfall(objects, workload, replica.pod)):
                    logger.warning("%s", warning)
                taken[workload.namespace].add(replica.pod.name)
                creation.add(replica)
        except InputError as error:
            if not workload.entry.trusted:
                raise
            logger.warning("the cluster cannot create the pods of %s", error)
    if ended := _ended_members(objects):
        logger.warning(
            "These pods of StatefulSets have ended or are ending: %s. Their successors are taken "
            "to run, but are not placed.",
            listed(ended),
        )
    return creation.result()


def _ended_members(objects: ObjectSet) -> list[str]:
    """Each holds the name that its successor needs."""
    sets = {each.key: Workload(each) for each in objects.entries("StatefulSet")}
    return [
        pod.full_name
        for pod in (objects.of(kinds.POD) if sets else ())
        if pod.finished or pod.terminating
        for owner in filter(None, map(sets.get, objects.ownership.owners_of(pod)))
        if (ordinal := owner.ordinal_of(pod.name)) is not None and ordinal in owner.ordinals
    ]


def _existing_pods(objects: ObjectSet, workload: Workload) -> list[Pod]:
    pods = objects.ownership.pods.get(workload.entry.key, [])
    if workload.kind not in ("ReplicaSet", "ReplicationController"):
        return pods
    selector = objects.record(workload.entry).selector
    orphans = objects.ownership.orphans.get(workload.namespace, ()) if selector.requirements else ()
    return pods + [pod for pod in orphans if selector.matches(pod.labels)]


def _refuse_too_many(existing: dict[Workload, list[Pod]], nodes: int) -> None:
    total = 0
    for workload, pods in existing.items():
        total += max(0, (nodes if workload.kind == "DaemonSet" else workload.replicas) - len(pods))
        if total > MAX_REPLICAS:
            field = "parallelism" if workload.kind == "Job" else "replicas"
            problem = f"the workloads would add {total:,} pods; the limit is {MAX_REPLICAS:,}"
            raise workload.entry.error(f"spec.{field}: {problem}")


def _missing(
    objects: ObjectSet, workload: Workload, pods: list[Pod], taken: set[str]
) -> Iterator[Replica]:
    if not workload.template["spec"]:
        if workload.replicas > len(pods):
            logger.warning("%s", workload.entry.error("has no pod template, so it adds no pods"))
    elif workload.kind == "StatefulSet":
        name, namespace = workload.name, workload.namespace
        absent = [
            i for i in workload.ordinals if not objects.entry("Pod", namespace, f"{name}-{i}")
        ]
        yield from map(Replicas(objects, workload).mint, absent) if absent else ()
    elif workload.kind == "DaemonSet" and not workload.fields.metadata.deletion_timestamp:
        replicas = Replicas(objects, workload)
        served = {name for pod in pods for name in _nodes_served_by(pod)}
        for node in objects.of(kinds.NODE):
            if node.name not in served and replicas.runs_on(node):
                yield replicas.on_node(node, taken)
    elif workload.replicas > len(pods):
        yield from islice(Replicas(objects, workload).more(taken), workload.replicas - len(pods))


def _nodes_served_by(daemon: Pod) -> frozenset[str]:
    named = None if daemon.node_name else daemon.spec.named_nodes
    return named or frozenset([daemon.node_name])
