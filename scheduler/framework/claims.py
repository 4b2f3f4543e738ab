"""Looking up a pod's claims, on volumes and on devices."""

from scheduler.cluster.view import ClusterView
from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import NodeObject
from scheduler.framework.reasons import PodRejectedError
from scheduler.model import kinds
from scheduler.model.mounts import ClaimUse
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import ResourceClaim
from scheduler.model.storage import Claim

STORAGE_CHANGES = Change.OWN_CLAIM | Change.STORAGE


def claim_of(use: ClaimUse, nodes: Nodes | NodeObject) -> Claim:
    """The claim that a pod mounts. Raises `PodRejectedError` if it does not exist."""
    claim = nodes.cluster.objects[kinds.CLAIM].get(use.key)
    if claim is not None:
        return claim
    if use.ephemeral:
        raise PodRejectedError(
            "waiting for ephemeral volume controller to create the "
            f'persistentvolumeclaim "{use.name}"'
        )
    raise PodRejectedError(not_found(use))


def not_found(use: ClaimUse) -> str:
    return f'persistentvolumeclaim "{use.name}" not found'


def ownership_fault(pod: Pod, use: ClaimUse, claim: Claim) -> str:
    """Upstream's message if an ephemeral volume's claim has another owner, or else ""."""
    if claim.serves(use, pod.uid):
        return ""
    return f"PVC {use.key} was not created for pod {pod.full_name} (pod is not owner)"


def resource_claims_of(pod: Pod, cluster: ClusterView) -> list[ResourceClaim]:
    """Each once, as reserved pods will leave it. Raises `PodRejectedError` if one is not there."""
    claims = {}
    for use in pod.resource_claims:
        if not use.key:
            raise PodRejectedError(f'pod "{pod.full_name}": ResourceClaim not created yet')
        claim = cluster.objects[kinds.RESOURCE_CLAIM].get(use.key)
        if claim is None:
            raise PodRejectedError(f'could not find ResourceClaim "{use.key}"')
        if claim.terminating:
            raise PodRejectedError(f'resourceclaim "{claim.name}" is being deleted')
        if use.template and claim.owner_uid != pod.uid:
            raise PodRejectedError(
                f"ResourceClaim {use.key} was not created for pod {pod.full_name} "
                "(pod is not owner)"
            )
        claims[use.key] = cluster.devices.as_assumed(claim)
    return list(claims.values())
