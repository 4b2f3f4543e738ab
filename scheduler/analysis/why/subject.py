"""Finds the pod that was asked about, and the cluster as it is when that pod's turn comes."""

from contextlib import suppress
from typing import cast

from scheduler.analysis import phrases
from scheduler.analysis.inquiry import Inquiry
from scheduler.analysis.placing import Placer, in_turn
from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.loader.entries import Entry
from scheduler.model import kinds, wire
from scheduler.model.pod import Pod, read_pod
from scheduler.sim import provisioning
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import ObjectSet

_KIND_PREFIXES = ("pod", "pods", "po")


def find_subject(
    objects: ObjectSet, config: Config, text: str, namespace: str | None
) -> tuple[Inquiry, Pod, wire.Pod]:
    """A Pod object meets the objects as they stand. A workload's replica meets those before it."""
    entry = _entry(objects, text, namespace)
    minted = entry is None
    if entry is None:
        objects = expand(objects)
        entry = _entry(objects, text, namespace)
    if entry is None:
        raise InputError(_not_found(objects, text, namespace))
    manifest = cast(wire.Pod, objects.admit(entry))
    pod = read_pod(manifest)
    simulation = Inquiry(config.for_release(objects.release), objects.records, controllers=minted)
    if minted and not pod.node_name:
        _play_until(simulation, pod)
    elif written := [each.entry.title for each in objects.workloads if not each.entry.stored]:
        simulation.warn(
            f"The replicas of {phrases.listed(written)} are not counted; only Pods are."
        )
    simulation.put(kinds.POD, pod.uid, None)
    if minted or pod.node_name:
        provisioning.bind_immediate_claims(simulation, pod)
    for claim in simulation.cluster.devices.claims_of(pod.uid) if pod.node_name else ():
        if claim.for_extended_resources:  # as if the pod had yet to be given it
            simulation.put(kinds.RESOURCE_CLAIM, claim.key, None)
    return simulation, simulation.stamped(simulation.introduce(pod)), manifest


class _TurnReachedError(Exception):
    pass


def _play_until(simulation: Inquiry, pod: Pod) -> None:
    """To where `simulate` finds the pod a node or victims, or to its end if it finds neither."""

    class Stopping(Placer):
        def decide(self, each: Pod) -> Decision:
            gang = pod.spec.gang if each.spec.gang == pod.spec.gang else None
            if each.uid == pod.uid or (gang and simulation.starts_as_a_gang(each)):
                decision = simulation.decide(each)
                if decision.node or decision.post_filter.victims:
                    raise _TurnReachedError
            return super().decide(each)

    with suppress(_TurnReachedError):
        Stopping(simulation, preempt=True).settle(in_turn(simulation.unbound))


def _entry(objects: ObjectSet, text: str, namespace: str | None) -> Entry | None:
    """For NAME, NAMESPACE/NAME or pod/NAME."""
    prefix, _, name = text.rpartition("/")
    if prefix and (found := objects.entry("Pod", prefix, name)):
        return found
    if prefix and prefix not in _KIND_PREFIXES:
        return None
    found = objects.entry("Pod", namespace or "default", name)
    if found or namespace:
        return found
    namesakes = [each for each in objects.entries("Pod") if each.name == name]
    return namesakes[0] if len(namesakes) == 1 else None


def _not_found(objects: ObjectSet, text: str, namespace: str | None) -> str:
    prefix, _, name = text.rpartition("/")
    where = prefix if prefix not in ("", *_KIND_PREFIXES) else namespace or "default"
    pods = objects.of(kinds.POD)
    if near := [pod.full_name for pod in pods if pod.name.startswith(name)]:
        hint = f"; did you mean {phrases.listed(near)}?"
    else:
        hint = phrases.hint(name, [pod.name for pod in pods if pod.namespace == where])
    return f"there is no pod {where}/{name}{hint}"
