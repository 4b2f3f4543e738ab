"""Which pods a controller replaces when they are evicted, and with what."""

from typing import TYPE_CHECKING

from msgspec import structs

from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.sim import provisioning

if TYPE_CHECKING:
    from scheduler.sim.simulation import Simulation

_MIRROR = "kubernetes.io/config.mirror"


def evict(simulation: "Simulation", pod: Pod) -> Pod:
    """Takes a pod off its node. Returns its replacement, which goes by the same name."""
    simulation.put(kinds.POD, pod.uid, None)
    if pod.mounts:
        provisioning.renew_ephemeral_claims(simulation, pod)
    return structs.replace(
        pod,
        node_name="",
        nominated_node="",
        terminating=False,
        preempted=False,
        start_time=None,
        created=None,
    )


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
