"""The pending pods that name each resource claim, so that a change to it reaches them."""

from scheduler.cluster.multimap import MultiMap
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import ResourceClaim


class ClaimUsers:
    def __init__(self) -> None:
        self._by_claim: MultiMap[str] = MultiMap()
        self.concerned: dict[str, None] = {}
        """The UIDs of the pods to wake."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod, change in ((old, self._by_claim.remove), (new, self._by_claim.add)):
            for key in {use.key for use in pod.resource_claims} if pod else ():
                assert pod is not None
                change(key, pod.uid)

    def claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        """One more consumer is no news to the pods that wait."""
        joined = old and new and len(old.reserved_for) < len(new.reserved_for)
        if joined and old and new and (old.uid, old.allocation) == (new.uid, new.allocation):
            return
        for claim in filter(None, (old, new)):
            self.concerned |= dict.fromkeys(self.of(claim))

    def of(self, claim: ResourceClaim) -> list[str]:
        owners = [claim.owner_uid] if claim.for_extended_resources else []
        return [*sorted(self._by_claim[claim.key]), *owners]
