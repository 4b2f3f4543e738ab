"""Finds the pod that was asked about, and the cluster as it is when that pod's turn comes."""

from contextlib import suppress
from typing import cast

from scheduler.analysis import phrases
from scheduler.analysis.inquiry import Inquiry
from scheduler.analysis.placing import Placer, in_turn
from scheduler.analysis.workload_names import find_workload, kind_in
from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.loader.entries import Entry
from scheduler.loader.templates import Workload
from scheduler.model import kinds, wire
from scheduler.model.pod import Pod, read_pod
from scheduler.model.wording import listed
from scheduler.sim import provisioning
from scheduler.sim.admission.bounds import Request
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.controllers.replicas import Replicas
from scheduler.sim.objects import ObjectSet

_KIND_PREFIXES = ("pod", "pods", "po")


def find_subject(
    objects: ObjectSet, config: Config, text: str, namespace: str | None
) -> tuple[Inquiry, Pod, wire.Pod]:
    """A Pod object meets the objects as they stand. A workload's replica meets those before it."""
    given, entry = objects, _entry(objects, text, namespace)
    if entry is None and kind_in(text) not in (None, "Pod"):
        objects, entry = _pod_of(objects, config, find_workload(objects, text, namespace))
        objects = given if given.entry(*entry.key) else objects
    elif entry is None:
        objects = expand(objects)
        entry = _entry(objects, text, namespace)
    if entry is None:
        raise InputError(_not_found(objects, text, namespace))
    minted = objects is not given
    manifest = cast(wire.Pod, objects.admit(entry))
    pod = read_pod(manifest)
    simulation = Inquiry.about(objects, config, controllers=minted)
    if not minted and not objects.exists(entry) and simulation.bounds:
        _admit_claims(simulation, objects, pod)
        refusal = simulation.bounds.admit(Request(entry))
        simulation.journal.put(simulation.refused, pod.uid, refusal or None)
    if minted and not pod.node_name:
        if held_back := _play_until(simulation, pod):
            simulation.refused[pod.uid] = held_back
    elif written := [each.entry.title for each in objects.workloads if not each.entry.stored]:
        simulation.warn(f"The replicas of {listed(written)} are not counted; only Pods are.")
    simulation.put(kinds.POD, pod.uid, None)
    if minted or pod.node_name:
        provisioning.bind_immediate_claims(simulation, pod)
    for claim in simulation.cluster.devices.claims_of(pod.uid) if pod.node_name else ():
        if claim.for_extended_resources:  # as if the pod had yet to be given it
            simulation.put(kinds.RESOURCE_CLAIM, claim.key, None)
    return simulation, simulation.stamped(simulation.introduce(pod)), manifest


def _admit_claims(simulation: Inquiry, objects: ObjectSet, pod: Pod) -> None:
    """Takes out the pod's claims that are only in files, and that admission would refuse."""
    assert simulation.bounds is not None
    for name, key in {use.name: use.key for use in pod.claims}.items():
        claim = objects.entry(kinds.CLAIM.name, pod.namespace, name)
        if claim and not objects.exists(claim) and (why := simulation.bounds.admit(Request(claim))):
            simulation.warn(f"{claim.title} is refused: {why}")
            simulation.put(kinds.CLAIM, key, None)


class _TurnReachedError(Exception):
    pass


def _pod_of(objects: ObjectSet, config: Config, workload: Workload) -> tuple[ObjectSet, Entry]:
    """The workload's first pod that has no node, or else that would get none, or else its first."""
    chosen = [pod for pod in objects.ownership.pods[workload.entry.key] if not pod.node_name]
    if not chosen:
        objects = expand(objects)
        if not (pods := objects.ownership.pods[workload.entry.key]):
            return _with_one_replica(objects, workload)
        chosen = [pod for pod in pods if not objects.given("Pod", pod.namespace, pod.name)]
        if len(chosen) > 1:
            simulation = Inquiry.about(objects, config)
            pending = Placer(simulation, preempt=True).settle(in_turn(simulation.unbound)).pending
            chosen.sort(key=lambda pod: pod.full_name not in pending)
        chosen += pods
    entry = objects.entry("Pod", chosen[0].namespace, chosen[0].name)
    assert entry is not None
    return objects, entry


def _with_one_replica(objects: ObjectSet, workload: Workload) -> tuple[ObjectSet, Entry]:
    """For a workload that wants no pod now, such as a CronJob."""
    if workload.kind == "DaemonSet":
        raise workload.entry.error("selects and tolerates no node, so it has no pod to explain")
    replica = next(Replicas(objects, workload).more())
    extended = objects.extended([*replica.needed, (replica.entry, replica.pod)])
    if refusal := objects.bounds.admit(replica.request):
        extended.refused = {**objects.refused, replica.pod.uid: refusal}
    return extended, replica.entry


def _play_until(simulation: Inquiry, pod: Pod) -> str:
    """To where `simulate` finds the pod a node or victims, or to its end if it finds neither.

    Returns why the pod is never created, or "".
    """

    class Stopping(Placer):
        def decide(self, each: Pod) -> Decision:
            gang = pod.spec.gang if each.spec.gang == pod.spec.gang else None
            if each.uid == pod.uid or (gang and simulation.starts_as_a_gang(each)):
                decision = simulation.decide(each)
                if decision.node or decision.post_filter.victims:
                    raise _TurnReachedError
            return super().decide(each)

    with suppress(_TurnReachedError):
        placer = Stopping(simulation, preempt=True).settle(in_turn(simulation.unbound))
        return placer.not_created.get(pod.full_name, "")
    return ""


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
        hint = f"; did you mean {listed(near)}?"
    else:
        hint = phrases.hint(name, [pod.name for pod in pods if pod.namespace == where])
    return f"there is no pod {where}/{name}{hint}"
