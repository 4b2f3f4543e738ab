"""Volumes and nodes chosen for reserved pods' claims, before the API server shows them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import structs

from scheduler.model.storage import Claim, Volume, VolumeChoice


class AssumeCache:
    """Several pods may share a claim, so a promise holds until the last of them is released."""

    def __init__(self, volume_changed: Callable[[str], None]) -> None:
        self._volume_changed = volume_changed
        self._by_pod: dict[str, tuple[str, Sequence[VolumeChoice]]] = {}
        self._claims_by_volume: dict[str, dict[str, Claim]] = {}
        self._nodes_by_claim: dict[str, dict[str, str]] = {}
        self._volumes_by_claim: dict[str, dict[str, str]] = {}

    def __len__(self) -> int:
        return len(self._by_pod)

    def make(self, pod_uid: str, node: str, choices: Sequence[VolumeChoice]) -> None:
        self._by_pod[pod_uid] = node, choices
        for claim, volume in choices:
            if volume is None:
                self._nodes_by_claim.setdefault(claim.uid, {})[pod_uid] = node
            else:
                self._claims_by_volume.setdefault(volume.key, {})[pod_uid] = claim
                self._volumes_by_claim.setdefault(claim.uid, {})[pod_uid] = volume.key
                self._volume_changed(volume.key)

    def release(self, pod_uid: str) -> Sequence[VolumeChoice]:
        """Returns what the pod had been promised."""
        _, choices = self._by_pod.pop(pod_uid, ("", ()))
        for claim, volume in choices:
            if volume is None:
                _forget(self._nodes_by_claim, claim.uid, pod_uid)
            else:
                _forget(self._claims_by_volume, volume.key, pod_uid)
                _forget(self._volumes_by_claim, claim.uid, pod_uid)
                self._volume_changed(volume.key)
        return choices

    def selected_node(self, claim: Claim) -> str | None:
        return next(iter(self._nodes_by_claim.get(claim.uid, {}).values()), claim.selected_node)

    def volumes_for(self, claim: Claim) -> Iterable[str]:
        return self._volumes_by_claim.get(claim.uid, {}).values()

    def copy_into(self, other: "AssumeCache") -> None:
        for pod_uid, (node, choices) in self._by_pod.items():
            other.make(pod_uid, node, choices)

    def as_promised(self, volume: Volume) -> Volume:
        if volume.claim or volume.key not in self._claims_by_volume:
            return volume
        claim = next(iter(self._claims_by_volume[volume.key].values()))
        return structs.replace(volume, claim=claim.key, claim_uid=claim.uid)


def _forget(table: dict[str, dict[str, Any]], key: str, pod_uid: str) -> None:
    del table[key][pod_uid]
    if not table[key]:
        del table[key]
