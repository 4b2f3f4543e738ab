"""The claims that the ephemeral volume controller creates for a pod."""

from collections.abc import Iterator
from typing import Any

from scheduler.loader.entries import Entry, Object
from scheduler.model import kinds

Added = tuple[Entry, Any]


def ephemeral_claims(namespace: str, pod: str, uid: str, spec: Object) -> Iterator[Entry]:
    owners = {"ownerReferences": [{"kind": "Pod", "name": pod, "uid": uid, "controller": True}]}
    for volume in spec.get("volumes", ()):
        if "ephemeral" in volume:
            template = volume["ephemeral"].get("volumeClaimTemplate", {})
            body = template | {"metadata": template.get("metadata", {}) | owners}
            yield Entry(kinds.CLAIM.name, namespace, f"{pod}-{volume.get('name')}", body)
