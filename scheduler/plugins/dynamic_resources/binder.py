"""Reserve and pre-bind: assumes devices for a pod's claims, and writes the allocations."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec import structs

from scheduler.cluster.assume_cache import Assumed
from scheduler.framework.binding_cycle import BindError, Handle, PreBinding
from scheduler.framework.one_node import ChosenNode
from scheduler.framework.plugin import hook
from scheduler.framework.post_filtering import ClaimRelease
from scheduler.framework.reasons import PodRejectedError
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import FINALIZER, ResourceClaim
from scheduler.model.wire_devices import Consumer
from scheduler.plugins.dynamic_resources import extended
from scheduler.plugins.dynamic_resources.allocation import allocation_of
from scheduler.plugins.dynamic_resources.allocator import (
    AllocationError,
    Demand,
    Pick,
    Search,
    SearchTooLongError,
)
from scheduler.plugins.dynamic_resources.feasibility import CANNOT_ALLOCATE
from scheduler.plugins.dynamic_resources.placement import NAME, usable_claims

_TIMEOUT_SECONDS = 120


@hook("rollBack", NAME)
def release_claims(pod: Pod, node: ChosenNode) -> list[ClaimRelease]:
    """Undoes the writes for a pod that is not bound after all. Its assumptions are gone by now."""
    devices, releases = node.cluster.devices, []
    for claim in devices.claims_of(pod.uid):
        if claim.for_extended_resources:
            releases.append(ClaimRelease(claim, None))
        elif claim.is_reserved_for(pod.uid):
            released = claim.without_consumer(pod.uid)
            if devices.assumed(claim.key):  # another pod is about to use the devices
                released = structs.replace(released, allocation=claim.allocation)
            releases.append(ClaimRelease(claim, released))
    return releases


@hook("reserve", NAME, skips_plain_pods=True, undo=release_claims)
def assume_devices(pod: Pod, node: ChosenNode) -> list[Assumed]:
    """Each of the pod's claims with its allocation, and with this pod as its one consumer."""
    cluster = node.cluster
    claims = usable_claims(pod, cluster)
    if lacking := [e for e in extended.served_resources(pod, cluster) if not node.allocatable[e]]:
        claims.append(extended.extended_claim(pod, lacking, cluster))
    if wanting := [each for each in claims if not each.allocation]:
        picks = _search(Demand.of([each.needs for each in wanting], cluster), node)
        for i, claim in enumerate(wanting):
            allocation = allocation_of(claim, [e for e in picks if e.choice.claim == i], cluster)
            claims[claims.index(claim)] = structs.replace(claim, allocation=allocation)
    consumer = Consumer(resource="pods", name=pod.name, uid=pod.uid)
    return [
        Assumed(kinds.RESOURCE_CLAIM, structs.replace(each, reserved_for=(consumer,)))
        for each in claims
    ]


def _search(demand: Demand, node: ChosenNode) -> list[Pick]:
    """A plugin's order may run into an error that the filter's did not, and then gives way."""
    inventory = node.cluster.devices.inventory
    inventory.refresh()
    pools = inventory.by_row[node.cluster.nodes.row_of[node.name]]
    for first in dict.fromkeys([node.device_order, ()]):
        with suppress(AllocationError, SearchTooLongError):
            if (picks := Search(demand, pools, first).run()) is not None:
                return picks
    raise PodRejectedError(CANNOT_ALLOCATE)


@hook("preBind", NAME, skips_plain_pods=True)
async def write_claims(pod: Pod, given: PreBinding) -> None:
    """Returns when the watch shows every write, so that no device looks free once the pod is bound.

    Nor does it give up on a write that may still land.
    """
    handle = given.handle
    writes = [_ClaimWrite(handle, pod, each.record) for each in given.assumed]
    failure, waited = "", 0.0
    while True:
        latest = handle.get(kinds.POD, pod.uid)
        if latest is None or latest.node_name or latest.terminating:
            failure = failure or "the pod is bound or being deleted"
        elif waited > _TIMEOUT_SECONDS:
            failure = failure or "writing resource claims: context deadline exceeded"
        for write in writes:
            try:
                await write.advance(settle_only=bool(failure))
            except BindError as error:
                failure = failure or str(error)
        if not any(each.unsettled for each in writes) or waited > 2 * _TIMEOUT_SECONDS:
            if failure:
                raise BindError(failure)
            if all(each.done for each in writes):
                return
        waited = await handle.pause()


@dataclass
class _ClaimWrite:
    handle: Handle
    pod: Pod
    assumed: ResourceClaim
    sent_over: tuple[str, ...] = ()
    """The versions before the last write. Until the watch moves past them, that write may land."""
    accepted: bool = False
    created: bool = False
    done: bool = False

    @property
    def unsettled(self) -> bool:
        claim = self.handle.get(kinds.RESOURCE_CLAIM, self.assumed.key)
        return (
            claim is not None
            and claim.version in self.sent_over
            and not claim.is_reserved_for(self.pod.uid)
        )

    async def advance(self, *, settle_only: bool) -> None:
        """Sends the next write that the claim needs, or the last one again if it is in doubt."""
        if self.done or (self.accepted and self.unsettled) or (settle_only and not self.unsettled):
            return
        claim, assumed = self.handle.get(kinds.RESOURCE_CLAIM, self.assumed.key), self.assumed
        if claim is None and assumed.for_extended_resources:
            await self._create()
            return
        if claim is None or claim.terminating or assumed.uid not in ("", claim.uid):
            self.sent_over = ()
            raise BindError(f"claim {assumed.key} got deleted in the meantime")
        assert assumed.allocation is not None
        if claim.allocation is None and assumed.allocation.unwritten is None:
            raise BindError(f"claim {claim.key} got deallocated in the meantime")
        if claim.allocation and claim.allocation.devices != assumed.allocation.devices:
            raise BindError(f"claim {claim.key} got allocated elsewhere in the meantime")
        if claim.is_reserved_for(self.pod.uid):
            self.done = not assumed.for_extended_resources or await self._tell_the_kubelet()
        else:
            await self._write(claim)

    async def _create(self) -> None:
        if not self.created:
            blank = structs.replace(
                self.assumed, allocation=None, reserved_for=(), finalizers=(FINALIZER,)
            )
            manifest = extended.manifest_of(blank, self.pod)
            self.created = await self.handle.create(kinds.RESOURCE_CLAIM, manifest, blank)

    async def _write(self, claim: ResourceClaim) -> None:
        """The version makes a write fail if anyone has changed the claim meanwhile."""
        kind, metadata = kinds.RESOURCE_CLAIM, {"resourceVersion": claim.version}
        if not claim.allocation and FINALIZER not in claim.finalizers:
            claim = structs.replace(claim, finalizers=(*claim.finalizers, FINALIZER))
            patch: object = {"metadata": metadata | {"finalizers": claim.finalizers}}
            if (version := await self.handle.patch(kind, patch, claim)) is None:
                return
            metadata = {"resourceVersion": version}
        allocation = claim.allocation or self.assumed.allocation
        assert allocation is not None
        consumers = (*claim.reserved_for, *self.assumed.reserved_for)
        status: dict[str, object] = {"reservedFor": consumers}
        if not claim.allocation:
            status["allocation"] = allocation.unwritten
        reserved = structs.replace(
            claim, allocation=structs.replace(allocation, unwritten=None), reserved_for=consumers
        )
        in_doubt = self.sent_over if self.unsettled else ()
        self.sent_over, self.accepted = (claim.version, metadata["resourceVersion"]), False
        try:
            patch = {"metadata": metadata, "status": status}
            self.accepted = await self.handle.patch(kind, patch, reserved, "status") is not None
        except BindError:
            self.sent_over = in_doubt
            raise

    async def _tell_the_kubelet(self) -> bool:
        return await self.handle.patch_status(self.pod, extended.pod_status_for(self.assumed))
