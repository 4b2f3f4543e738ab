"""How each node would meet a pod's unbound claims from the volumes that exist."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cluster.storage_table import NONE
from scheduler.cluster.vectors import Numbers, Rows
from scheduler.cluster.view import ClusterView
from scheduler.model.storage import Claim, Volume


class Match(NamedTuple):
    """It holds only until the cluster next changes."""

    claim: Claim
    chosen: Rows
    """By row, an index into `volumes` and `sizes`. `NONE` where a volume would have to be made."""
    volumes: Sequence[Volume | None] = (None,)
    sizes: Numbers = np.zeros(1)


def match_volumes(claims: Sequence[Claim], cluster: ClusterView) -> list[Match]:
    """Claims being provisioned come first. Then the smallest claim has the first choice."""
    selected = cluster.supply.selected_node
    in_turn = sorted(claims, key=lambda c: -1 if selected(c) is not None else c.size or 0)
    matches = [Match(claim, np.full(len(cluster.nodes), NONE)) for claim in in_turn]
    mounts: Counter[str] = Counter()
    choosing: dict[str, list[int]] = {}
    for i, claim in enumerate(in_turn):
        if selected(claim) is not None:
            continue
        # A volume that is set aside is the only choice, but it serves only one mount of the claim.
        if own := cluster.supply.set_aside_for(claim)[mounts[claim.key] :]:
            chosen = cluster.nodes.selected(own[0].nodes).astype(np.intp)
            matches[i] = Match(claim, chosen, (None, own[0]), np.array([0, float(own[0].size)]))
        elif claim.storage_class in cluster.supply.free:
            choosing.setdefault(claim.storage_class, []).append(i)
        mounts[claim.key] += 1
    for storage_class, indexes in choosing.items():
        free = cluster.supply.free[storage_class]
        for i, chosen in zip(indexes, free.choose(tuple(in_turn[i].request for i in indexes))):
            matches[i] = Match(in_turn[i], chosen, free.records, free.costs)
    return matches
