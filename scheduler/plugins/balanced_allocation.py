"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from scheduler.cluster.vectors import Mask, Numbers
from scheduler.cluster.view import ClusterView
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, scorer
from scheduler.framework.resource_scoring import ScoredResource, scored_resources, used_with
from scheduler.framework.scoring import Score
from scheduler.model.pod import Pod
from scheduler.model.release import Release
from scheduler.model.requests import Amounts

NAME = "NodeResourcesBalancedAllocation"

_SCORES_THE_CHANGE_FROM = Release(1, 36)
_HALF = MAX_SCORE // 2
_NO_REQUESTS: Amounts = Counter()


@scorer(name=NAME, range=(0, MAX_SCORE))
def balance(pod: Pod, nodes: Nodes, *, resources: tuple[ScoredResource, ...] = ()) -> Score | None:
    requests, cluster = pod.requests, nodes.cluster
    scored = scored_resources(resources, requests)
    if not any(requests[resource.name] for resource in scored):
        return None
    score = _balance(cluster, scored, requests)
    if cluster.release >= _SCORES_THE_CHANGE_FROM:
        change = score - _balance(cluster, scored, _NO_REQUESTS)
        score = _HALF + np.trunc((_HALF + change) / 2)
    return nodes.pick(score)


def _balance(cluster: ClusterView, scored: Sequence[ScoredResource], requests: Amounts) -> Numbers:
    """By node, how equally full its resources would be with these requests added."""
    shares: list[Numbers] = []
    present: list[Mask | None] = []
    for resource in scored:
        capacity = cluster.nodes.capacity(resource.name)
        used = used_with(cluster.requested, resource.name, requests, capacity)
        shares.append(np.divide(used, capacity.divisor, out=used))
        present.append(capacity.present)
    if len(shares) == 2 and present[0] is None and present[1] is None:
        deviation = _half_distance(*shares)
    else:
        everywhere = np.ones(len(cluster.nodes), bool)
        masks = [everywhere if mask is None else mask for mask in present]
        deviation = _deviation(np.array(shares), np.array(masks))
    np.subtract(1.0, deviation, out=deviation)
    deviation *= float(MAX_SCORE)
    return np.floor(deviation, out=deviation)


def _half_distance(first: Numbers, second: Numbers) -> Numbers:
    """The deviation of two shares. The general formula would round differently."""
    first -= second
    first *= 0.5
    return np.abs(first, out=first)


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
