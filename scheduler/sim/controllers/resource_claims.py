"""What the resource claim controller does as pods come and go."""

from typing import TYPE_CHECKING

from msgspec import structs

from scheduler.model import kinds
from scheduler.model.device_uses import ResourceClaimUse
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import ResourceClaim

if TYPE_CHECKING:
    from scheduler.sim.simulation import Simulation


def with_claims(simulation: "Simulation", pod: Pod) -> Pod:
    """The pod, once it has a claim of its own for each template that it names."""
    uses = tuple(_made(simulation, pod, use) for use in pod.resource_claims)
    return pod if uses == pod.resource_claims else structs.replace(pod, resource_claims=uses)


def release_claims(simulation: "Simulation", pod_uid: str) -> None:
    """For a pod that has ended. A template's claim stays, for a replacement to take over."""
    for claim in simulation.cluster.devices.claims_of(pod_uid):
        after = None if claim.for_extended_resources else claim.without_consumer(pod_uid)
        simulation.put(kinds.RESOURCE_CLAIM, claim.key, after)


def _made(simulation: "Simulation", pod: Pod, use: ResourceClaimUse) -> ResourceClaimUse:
    """The lab's copy of a pod names the original's claim, and gets one like it."""
    claim = simulation.get(kinds.RESOURCE_CLAIM, use.key)
    if not use.template or (claim and claim.owner_uid == pod.uid) or (use.key and not claim):
        return use
    model = simulation.get(kinds.CLAIM_TEMPLATE, use.template) or claim
    if model is None:
        simulation.warn(f"There is no ResourceClaimTemplate {use.template} among the objects.")
        return use
    key = f"{pod.full_name}-{use.name}"
    while (other := simulation.get(kinds.RESOURCE_CLAIM, key)) and other.owner_uid != pod.uid:
        key += "-new"
    if other is None:
        made = ResourceClaim(key, key, model.needs, model.config, owner_uid=pod.uid)
        simulation.put(kinds.RESOURCE_CLAIM, key, made)
    return structs.replace(use, key=key)
