"""How many pods of some requests the nodes could take. It bounds what the filters will allow."""

from collections.abc import Iterable

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.cluster.view import ClusterView


def free(cluster: ClusterView, resource: str, evicting_below: int | None = None) -> Numbers:
    """By node, what is not requested, or requested only by pods below a priority."""
    size = len(cluster.nodes)
    room = cluster.nodes.allocatable.vector(resource, size) - cluster.requested.vector(
        resource, size
    )
    if evicting_below is not None:
        room += cluster.requested_below(evicting_below, resource)
    return np.maximum(room, 0)


def room_for(
    cluster: ClusterView, needs: Iterable[tuple[str, int]], evicting_below: int | None = None
) -> Numbers:
    """By node, how many such pods its resources would hold."""
    copies = np.full(len(cluster.nodes), 2.0**31)
    for resource, amount in needs:
        if amount and not cluster.devices.class_serving(resource, cluster.release):
            np.minimum(copies, free(cluster, resource, evicting_below) // amount, out=copies)
    return copies
