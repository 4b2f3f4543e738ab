"""Volumes and nodes chosen for reserved pods' claims, before the API server shows them."""

from collections.abc import Sequence

from msgspec import structs

from scheduler.model.storage import Claim, Volume, VolumeChoice


class VolumePromises:
    """Several pods may share a claim, so a promise holds until the last of them is released."""

    def __init__(self) -> None:
        self._by_pod: dict[str, Sequence[VolumeChoice]] = {}
        self._claims_by_volume: dict[str, dict[str, Claim]] = {}
        self._nodes_by_claim: dict[str, dict[str, str]] = {}

    def __len__(self) -> int:
        return len(self._by_pod)

    def make(self, pod_uid: str, node: str, choices: Sequence[VolumeChoice]) -> None:
        self._by_pod[pod_uid] = choices
        for claim, volume in choices:
            if volume is None:
                self._nodes_by_claim.setdefault(claim.uid, {})[pod_uid] = node
            else:
                self._claims_by_volume.setdefault(volume.key, {})[pod_uid] = claim

    def release(self, pod_uid: str) -> bool:
        """Returns whether the pod had any."""
        choices = self._by_pod.pop(pod_uid, ())
        for claim, volume in choices:
            table = self._nodes_by_claim if volume is None else self._claims_by_volume
            key = claim.uid if volume is None else volume.key
            del table[key][pod_uid]
            if not table[key]:
                del table[key]
        return bool(choices)

    def selected_node(self, claim: Claim) -> str | None:
        return next(iter(self._nodes_by_claim.get(claim.uid, {}).values()), claim.selected_node)

    def as_promised(self, volume: Volume) -> Volume:
        if volume.claim or volume.key not in self._claims_by_volume:
            return volume
        claim = next(iter(self._claims_by_volume[volume.key].values()))
        return structs.replace(volume, claim=claim.key, claim_uid=claim.uid)
