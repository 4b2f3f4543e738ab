"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

import numpy as np

from scheduler.cluster.row_cache import Formula, Take, absolute, at_most, floor, rest_of
from scheduler.cluster.vectors import Mask, Numbers
from scheduler.cluster.view import ClusterView
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, hook
from scheduler.framework.resource_scoring import ScoredResource, scored_resources
from scheduler.framework.scoring import Score
from scheduler.model.pod import Pod
from scheduler.model.release import Release
from scheduler.model.requests import Amounts

NAME = "NodeResourcesBalancedAllocation"

_SCORES_THE_CHANGE_FROM = Release(1, 36)
_HALF = MAX_SCORE // 2


@hook("score", NAME, local=True, range=(0, MAX_SCORE))
def balance(pod: Pod, nodes: Nodes, *, resources: tuple[ScoredResource, ...] = ()) -> Score | None:
    requests, cluster = pod.requests, nodes.cluster
    added = {each.name: requests[each.name] for each in scored_resources(resources, requests)}
    if not any(added.values()):
        return None
    (score,) = cluster.row_cache.get((NAME, *added.items()), _balance, cluster, added)
    if cluster.release >= _SCORES_THE_CHANGE_FROM:
        nothing = dict.fromkeys(added, 0)
        (before,) = cluster.row_cache.get((NAME, *nothing.items()), _balance, cluster, nothing)
        score = _HALF + np.trunc((_HALF + score - before) / 2)
    return score


def _balance(cluster: ClusterView, added: Amounts) -> Formula:
    """How equally full a node's resources would be with these requests added."""
    nodes = cluster.nodes
    resources = [
        (nodes.capacity(name), cluster.requested.vector(name, len(nodes)), float(amount))
        for name, amount in added.items()
    ]
    present = [capacity.present for capacity, _, _ in resources]
    two_everywhere = len(present) == 2 and all(mask is None for mask in present)

    def formula(take: Take) -> tuple[Numbers]:
        shares = []
        for capacity, used, amount in resources:
            share = at_most(take(used) + amount, take(capacity.amounts))
            share /= take(capacity.divisor)
            shares.append(share)
        if two_everywhere:
            deviation = _half_distance(*shares)
        else:
            everywhere = np.ones_like(shares[0], bool)
            masks = [everywhere if mask is None else take(mask) for mask in present]
            deviation = _deviation(np.array(shares), np.array(masks))
        evenness = rest_of(1.0, deviation)
        evenness *= float(MAX_SCORE)
        return (floor(evenness),)

    return formula


def _half_distance(first: Numbers, second: Numbers) -> Numbers:
    """The deviation of two shares. The general formula would round differently."""
    first -= second
    first *= 0.5
    return absolute(first)


def _deviation(shares: Numbers, present: Mask) -> Numbers:
    """By node, the standard deviation of its shares of the resources that it has."""
    count = present.sum(axis=0)
    divisor = np.maximum(count, 1)
    # sum() adds in order, as kube-scheduler does; NumPy's own sum may not.
    offsets = (shares - sum(shares) / divisor) * present
    general = np.sqrt(sum(offsets * offsets) / divisor)
    of_two = _half_distance(shares.max(axis=0), np.where(present, shares, 1).min(axis=0))
    return np.where(count == 2, of_two, general)


def _check(*, resources: tuple[ScoredResource, ...] = ()) -> None:
    for i, resource in enumerate(resources):
        if resource.weight > 1:
            raise ValueError(f"resources[{i}].weight: must be 1")
        if any(resource.name == earlier.name for earlier in resources[:i]):
            raise ValueError(f"resources[{i}].name: {resource.name} is listed twice")


PLUGIN = Plugin(NAME, (balance,), other_points=("preScore",), check=_check)
