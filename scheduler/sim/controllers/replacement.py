"""Which pods a controller replaces when they are evicted, and whether it can."""

from contextlib import suppress
from typing import TYPE_CHECKING

from scheduler.errors import InputError
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.sim import provisioning
from scheduler.sim.admission.bounds import Request
from scheduler.sim.controllers.successors import Successor

if TYPE_CHECKING:
    from scheduler.sim.simulation import Simulation

_MIRROR = "kubernetes.io/config.mirror"


def evict(simulation: "Simulation", pods: list[Pod]) -> list[Pod]:
    """Takes pods off their nodes. Returns their replacements, which go by the same names.

    One that cannot be created is among them too: the simulation says why when it is submitted.
    """
    successors = list(map(simulation.successors.of, pods))
    for pod, successor in zip(pods, successors):
        simulation.put(kinds.POD, pod.uid, None)
        simulation.ordered_sets.ended(pod)
        if pod.mounts:
            provisioning.renew_ephemeral_claims(simulation, pod)
        simulation.add(
            each for each in successor.claims if not simulation.get(each[0], each[1].key)
        )
        if successor.request:
            _release_quota(simulation, pod)
    for pod, successor in zip(pods, successors):
        if is_replaced(pod):
            simulation.warn(*successor.caveat)
            if refusal := successor.refusal or _admit(simulation, successor):
                simulation.journal.put(simulation.refused, pod.uid, refusal)
    return [each.pod for each in successors]


def stays_with_its_node(pod: Pod) -> bool:
    """A DaemonSet's pod or a mirror pod: it is never moved, and ends when its node does."""
    owner = pod.spec.controller
    return _MIRROR in pod.annotations or (owner is not None and owner.kind in ("DaemonSet", "Node"))


def is_replaced(pod: Pod) -> bool:
    """Whether a bound pod will need another node. One that is ending has its successor already."""
    owner = pod.spec.controller
    waits = owner is not None and owner.kind == "StatefulSet"
    return not stays_with_its_node(pod) and (waits or not pod.terminating)


def comes_back(victim: Pod) -> bool:
    """Whether a preempted pod gets a successor. A daemon's waits for the same node."""
    return victim.spec.controller is not None and (
        is_replaced(victim) or bool(victim.spec.named_nodes)
    )


def _release_quota(simulation: "Simulation", pod: Pod) -> None:
    objects, bounds = simulation.objects, simulation.bounds
    if objects and bounds and (entry := objects.given("Pod", pod.namespace, pod.name)):
        bounds.release(simulation.admitted.get(pod.uid) or Request(entry))


def _admit(simulation: "Simulation", successor: Successor) -> str:
    if simulation.bounds and successor.request:
        simulation.journal.put(simulation.admitted, successor.pod.uid, successor.request)
        with suppress(InputError):  # a copy of a pod whose class is not in the input
            return simulation.bounds.admit(successor.request)
    return ""
