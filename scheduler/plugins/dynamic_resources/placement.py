"""Pre-enqueue, pre-filter, filter and post-filter: whether and where a pod's claims can be met."""

from collections.abc import Hashable, Iterator

import numpy as np

from scheduler.cluster.vectors import Mask
from scheduler.cluster.view import ClusterView
from scheduler.framework.changes import Change
from scheduler.framework.claims import resource_claims_of
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Rejections, hook
from scheduler.framework.post_filtering import ClaimRelease, Failure, PostFilterResult
from scheduler.framework.reasons import PodRejectedError, Unresolvable
from scheduler.model import kinds
from scheduler.model.cel import CelMissingError
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import MAX_CONSUMERS, ResourceClaim
from scheduler.plugins.dynamic_resources import extended
from scheduler.plugins.dynamic_resources.allocator import Demand
from scheduler.plugins.dynamic_resources.feasibility import unallocatable

NAME = "DynamicResources"
NOT_AVAILABLE = "resourceclaim not available on the node"
LEFT_OVER = "cannot schedule extended resource claim"
NOTHING_TO_FREE = PostFilterResult("no new claims to deallocate")
# If its pre-filter has not run, upstream's plugin misses its state and says this.
STATE_MISSING = PostFilterResult("not found", final=True)


@hook("preEnqueue", NAME, skips_plain_pods=True)
def claims_exist(pod: Pod, nodes: Nodes) -> str | None:
    """A pod waits in silence for a claim that a controller is about to make."""
    if not pod.resource_claims or _why_devices_are_unknown(nodes.cluster):
        return None
    try:
        resource_claims_of(pod, nodes.cluster)
    except PodRejectedError as error:
        return str(error)
    return None


@hook("preFilter", NAME, skips_plain_pods=True, retry_on=Change.DEVICE_CLASSES)
def claims_are_usable(pod: Pod, nodes: Nodes) -> None:
    usable_claims(pod, nodes.cluster)


def usable_claims(pod: Pod, cluster: ClusterView) -> list[ResourceClaim]:
    """The claims that the pod names. Raises `PodRejectedError` if no node can help it."""
    served = extended.served_resources(pod, cluster)
    if not (pod.resource_claims or served):
        return []
    if reason := _why_devices_are_unknown(cluster):
        raise PodRejectedError(f"the pod needs dynamic resource allocation, but {reason}")
    claims = resource_claims_of(pod, cluster)
    for claim in claims:
        if reason := next(_faults_of(claim, pod, cluster), ""):
            raise PodRejectedError(reason)
    made = [extended.extended_claim(pod, served, cluster)] if served else []
    try:
        Demand.of([each.needs for each in claims + made if not each.allocation], cluster)
    except CelMissingError as error:
        raise PodRejectedError(str(error)) from None
    return claims


def _why_devices_are_unknown(cluster: ClusterView) -> str:
    for kind in kinds.DEVICES if cluster.unavailable else ():
        unavailable = cluster.unavailable.get(kind)
        if unavailable and (unavailable.served or kind is not kinds.DEVICE_TAINT_RULE):
            return unavailable.reason
    return ""


def _faults_of(claim: ResourceClaim, pod: Pod, cluster: ClusterView) -> Iterator[str]:
    if claim.key in cluster.devices.releasing:
        yield f"resource claim {claim.key} is in the process of being deallocated"
    if len(claim.reserved_for) >= MAX_CONSUMERS and not claim.is_reserved_for(pod.uid):
        yield f"resourceclaim in use: {claim.key} is reserved for {MAX_CONSUMERS} pods, the limit"
    if claim.allocation:
        return
    if claim.needs.unsupported:
        yield f"resource claim {claim.key}: Tessera does not support {claim.needs.unsupported}"
    for option in (each for options in claim.needs.requests for each in options):
        if option.device_class not in cluster.objects[kinds.DEVICE_CLASS]:
            yield f"request {option.name}: device class {option.device_class} does not exist"


def _reads(pod: Pod, cluster: ClusterView) -> Hashable:
    """Pods whose claims come from one template are turned down together."""
    try:
        claims = resource_claims_of(pod, cluster)
    except PodRejectedError:
        return None
    if any(each.allocation for each in claims) or extended.left_over(pod, cluster):
        return None
    return tuple(each.needs for each in claims), pod.spec.extended_requests


@hook(
    "filter",
    NAME,
    local=True,
    first_reason_only=True,
    skips_plain_pods=True,
    reads_claims=_reads,
    retry_on=Change.DEVICES | Change.DEVICE_CLASSES | Change.NODE_LABELS | Change.NODE_ALLOCATABLE,
)
def without_devices(pod: Pod, nodes: Nodes) -> Rejections:
    cluster = nodes.cluster
    served = extended.served_resources(pod, cluster)
    try:  # the pre-filter has not run before a what-if, or if a configuration disables it
        claims = usable_claims(pod, cluster)
    except PodRejectedError as error:
        yield Unresolvable(error), np.ones(len(nodes), bool)
        return
    if served and extended.left_over(pod, cluster):
        yield Unresolvable(LEFT_OVER), np.ones(len(nodes), bool)
        return
    if served and (assumed := cluster.devices.assumed(extended.key_for(pod))):
        claims, served = [*claims, *assumed], {}
    wanting = [each for each in claims if not each.allocation]
    if wanting and not served:
        yield from unallocatable(wanting, nodes)
    for resources, among in extended.by_lacking(served, nodes) if served else ():
        made = [extended.extended_claim(pod, resources, cluster)] if resources else []
        for reason, rejected in unallocatable(wanting + made, nodes) if wanting or made else ():
            yield reason, rejected & among
    for claim in claims:
        if claim.allocation and claim.allocation.nodes:
            yield Unresolvable(NOT_AVAILABLE), ~nodes.selected(claim.allocation.nodes)


@hook("postFilter", NAME)
def release_idle_claim(
    pod: Pod, failure: Failure, *, filter_timeout: str = "10s"
) -> PostFilterResult:
    """Deallocates one claim that no other pod uses, if it rules out a node."""
    cluster, verdict = failure.nodes.cluster, failure.verdict
    turned_away_by = verdict.steps() if verdict.outright else ()
    for step in failure.profile.pre_filters:
        if step.hook is claims_are_usable:
            break
        if step in turned_away_by:
            return STATE_MISSING
    else:
        return STATE_MISSING
    if step in turned_away_by or not (
        pod.resource_claims or extended.served_resources(pod, cluster)
    ):
        return NOTHING_TO_FREE
    for reason in verdict.reasons():
        if reason.text == NOT_AVAILABLE and (idle := _idle_claim(failure.nodes, reason.nodes)):
            release = ClaimRelease(idle, idle.without_consumer(pod.uid))
            return PostFilterResult("deallocation of ResourceClaim completed", released=(release,))
    if (claim := extended.left_over(pod, cluster)) and claim.key not in cluster.devices.releasing:
        release = ClaimRelease(claim, None)
        return PostFilterResult("deletion of ResourceClaim completed", released=(release,))
    return PostFilterResult("still not schedulable")


def _idle_claim(nodes: Nodes, ruled_out: Mask) -> ResourceClaim | None:
    for claim in resource_claims_of(nodes.pod, nodes.cluster):
        reach = claim.allocation and claim.allocation.nodes
        idle = all(each.uid == nodes.pod.uid for each in claim.reserved_for)
        if reach and idle and np.count_nonzero(ruled_out & ~nodes.selected(reach)):
            return claim
    return None
