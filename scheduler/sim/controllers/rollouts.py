"""What applying a workload's file to a cluster would do to the pods that it has there."""

import logging
from collections.abc import Container, Iterable
from operator import is_not

from msgspec import structs

from scheduler.loader.autoscalers import SCALED_KINDS
from scheduler.loader.entries import Entry, Key
from scheduler.loader.hooks import is_idle_hook
from scheduler.loader.schema.input_kinds import WORKLOAD_KINDS
from scheduler.loader.templates import Workload
from scheduler.model import kinds
from scheduler.model.pod import Pod, PodSpec
from scheduler.model.wording import listed
from scheduler.sim.controllers.autoscaling import autoscaled
from scheduler.sim.controllers.injection import injected_containers
from scheduler.sim.controllers.ownership import TEMPLATE_HASH
from scheduler.sim.controllers.replicas import Replicas
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)

_WITH_PODS = ("Pod", *WORKLOAD_KINDS)


def rolled_out(entries: Iterable[Entry]) -> ObjectSet:
    """The objects once the files are installed, and the workloads have scaled and rolled out."""
    objects = ObjectSet(given := list(entries))
    installed = autoscaled(written := _without_idle_hooks(given))
    rescaled = {new.key for new, old in zip(installed, written) if new is not old}
    if len(installed) != len(given) or any(map(is_not, installed, given)):
        objects = objects.amended(installed)
    for entry in objects.entries("CronJob"):
        if not entry.stored:
            logger.warning("%s adds no pods: its Jobs run at other times.", entry.title)
    if not (ending := _ending(objects, rescaled)):
        return objects
    remaining = objects.amended(each for each in installed if each.key not in ending)
    remaining.ended = [objects.record(each) for each in installed if each.key in ending]
    return remaining


def _without_idle_hooks(entries: list[Entry]) -> list[Entry]:
    idle = {e.key: e.title for e in entries if e.kind in _WITH_PODS and is_idle_hook(e)}
    if idle:
        logger.warning(
            "These hooks do not run at an install, and add no pods: %s.", listed(idle.values())
        )
    return [each for each in entries if each.key not in idle]


def _ending(objects: ObjectSet, rescaled: Container[Key]) -> set[Key]:
    """`rescaled` are the workloads whose count an autoscaler changes."""
    ending: set[Key] = set()
    limited = {each.namespace for each in objects.entries("ResourceQuota")}
    for workload in (
        w for w in objects.workloads if not w.entry.trusted or w.entry.key in rescaled
    ):
        owned = objects.ownership.pods.get(workload.entry.key, [])
        pods = [p for p in owned if (e := objects.entry("Pod", p.namespace, p.name)) and e.trusted]
        if pods and not workload.entry.trusted:
            replicas = Replicas(objects, workload)
            kept = [pod for pod in pods if _is_current(objects, replicas, pod)]
            if len(kept) < len(pods) and (why := _why_stuck(objects, replicas)):
                logger.warning(
                    "%s does not roll out, and keeps its pods: %s.", workload.entry.title, why
                )
                kept = pods
        elif workload.entry.key in rescaled:
            pods = owned
            kept = [pod for pod in pods if _has_a_wanted_ordinal(workload, pod)]
        else:
            continue
        if workload.kind in SCALED_KINDS:
            kept = sorted(kept, key=lambda pod: not pod.node_name)[: workload.replicas]
        if gone := {pod.name for pod in pods} - {pod.name for pod in kept}:
            ending |= {("Pod", workload.namespace, name) for name in gone}
            logger.warning(
                "%s ends %d of its pods. The answer is for after that; lint checks the rollout.",
                workload.entry.title,
                len(gone),
            )
            if not kept and workload.kind == "Deployment" and workload.namespace in limited:
                logger.warning(
                    "The rollout of %s is taken to finish, although its surge needs quota too.",
                    workload.entry.title,
                )
            if not kept and injected_containers(objects, pods[0]):
                logger.warning(
                    "The pods of %s have injected containers, which the new ones here lack.",
                    workload.entry.title,
                )
    return ending


def _why_stuck(objects: ObjectSet, replicas: Replicas) -> str:
    """A rolling Deployment waits for its new pods, so it keeps most of the old ones."""
    spec = replicas.workload.fields.spec
    if replicas.workload.kind != "Deployment":
        return ""
    if spec.paused:
        return "it is paused"
    if spec.strategy.type == "Recreate":
        return ""
    return objects.bounds.refusal_at_any_usage(replicas.mint(0).request)


def _is_current(objects: ObjectSet, replicas: Replicas, pod: Pod) -> bool:
    workload = replicas.workload
    on_delete = workload.fields.spec.update_strategy.type == "OnDelete"
    match workload.kind:
        case "Deployment":
            return pod.labels.get(TEMPLATE_HASH) == replicas.mint(0).pod.labels[TEMPLATE_HASH]
        case "StatefulSet":
            if not _has_a_wanted_ordinal(workload, pod):
                return False
            spared = on_delete or workload.keeps_old_template(pod.name)
            return spared or _rules(pod) == _rules(replicas.in_place_of(pod).pod)
        case "DaemonSet" if entry := objects.entry(kinds.NODE.name, "", pod.node_name):
            node = objects.record(entry)
            return replicas.runs_on(node) and (
                on_delete or _rules(pod) == _rules(replicas.on_node(node).pod)
            )
    return True


def _has_a_wanted_ordinal(workload: Workload, pod: Pod) -> bool:
    ordinal = workload.ordinal_of(pod.name)
    return workload.kind != "StatefulSet" or (ordinal is not None and ordinal in workload.ordinals)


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
