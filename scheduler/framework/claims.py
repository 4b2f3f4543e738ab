"""What the volume rules share: looking up a pod's claims."""

from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import NodeObject
from scheduler.framework.reasons import PodRejectedError
from scheduler.model import kinds
from scheduler.model.mounts import ClaimUse
from scheduler.model.pod import Pod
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
