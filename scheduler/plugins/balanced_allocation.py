"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, scorer
from scheduler.framework.resource_scoring import ScoredResource, scored_resources
from scheduler.framework.scoring import Score
from scheduler.model.pod import Pod

NAME = "NodeResourcesBalancedAllocation"


@scorer(name=NAME, range=(0, MAX_SCORE), local=True)
def balance(pod: Pod, nodes: Nodes, *, resources: tuple[ScoredResource, ...] = ()) -> Score | None:
    requests, table = pod.requests, nodes.cluster.nodes
    names = [resource.name for resource in scored_resources(resources, requests)]
    if not any(requests[name] for name in names):
        return None
    if len(names) == 2 and all(table.allocatable_range(name)[0] for name in names):
        first, second = (_share(pod, nodes, name, nodes.allocatable[name]) for name in names)
        deviation = _half_distance(first, second)
    else:
        deviation = _deviation(pod, nodes, names)
    np.subtract(1, deviation, out=deviation)
    deviation *= MAX_SCORE
    return np.floor(deviation, out=deviation)


def _share(pod: Pod, nodes: Nodes, resource: str, capacity: Numbers) -> Numbers:
    used = nodes.requested[resource] + float(pod.requests[resource])
    np.minimum(used, capacity, out=used)
    used /= capacity
    return used


def _half_distance(first: Numbers, second: Numbers) -> Numbers:
    """The deviation of two shares. The general formula would round differently."""
    distance = first - second
    distance *= 0.5
    return np.abs(distance, out=distance)


def _deviation(pod: Pod, nodes: Nodes, names: list[str]) -> Numbers:
    """The standard deviation of the shares of the resources that each node has."""
    capacity = np.array([nodes.allocatable[name] for name in names])
    present = capacity > 0
    shares = present * np.array(
        [_share(pod, nodes, name, np.maximum(row, 1)) for name, row in zip(names, capacity)]
    )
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
