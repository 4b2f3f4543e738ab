"""The pods that a controller would create."""

from collections.abc import Mapping
from typing import Any


def pods_of(deployment: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A Deployment's ReplicaSet, which default spreading reads, and then its pods."""
    metadata, spec = deployment["metadata"], deployment["spec"]
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": metadata["name"],
        "controller": True,
    }
    pods = (
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                **spec["template"]["metadata"],
                "name": f"{metadata['name']}-{i}",
                "namespace": metadata.get("namespace"),
                "ownerReferences": [owner],
            },
            "spec": spec["template"]["spec"],
        }
        for i in range(spec.get("replicas", 1))
    )
    return [{**deployment, "kind": "ReplicaSet"}, *pods]
