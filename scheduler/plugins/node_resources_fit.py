"""NodeResourcesFit: whether a pod's requests fit, and how full they would leave the node."""

from collections.abc import Sequence
from itertools import repeat
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from scheduler.cluster.node_table import Allocatable
from scheduler.cluster.row_cache import Formula, Take, at_most, every_row, floor, rest_of
from scheduler.cluster.vectors import Numbers
from scheduler.cluster.view import ClusterView
from scheduler.framework.changes import Change
from scheduler.framework.config_schema import Section
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, Rejections, hook
from scheduler.framework.reasons import Unresolvable
from scheduler.framework.resource_scoring import ScoredResource, scored_resources
from scheduler.framework.score_shape import Shape, shape_table
from scheduler.framework.scoring import Score
from scheduler.model.pod import Pod
from scheduler.model.requests import Amounts

NAME = "NodeResourcesFit"
TOO_MANY_PODS = "Too many pods"
INSUFFICIENT = "Insufficient {}"

# Up to this allocatable, float division gives the same percentage as upstream's integer division.
_EXACT_IN_FLOATS = 2**46


class Strategy(Section, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[ScoredResource, ...] = ()
    requested_to_capacity_ratio: Shape | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("this type needs requestedToCapacityRatio.shape")


_LEAST_ALLOCATED = Strategy("LeastAllocated")


def _needs(
    pod: Pod, *, ignored_resources: tuple[str, ...], ignored_resource_groups: tuple[str, ...]
) -> Amounts:
    return {"pods": 1, **_checked_requests(pod, ignored_resources, ignored_resource_groups)}


def _checked_requests(
    pod: Pod, ignored: tuple[str, ...], ignored_groups: tuple[str, ...]
) -> Amounts:
    """The requests without `ignoredResources`, which applies to extended resources only."""
    if not ignored and not ignored_groups:
        return pod.requests
    return {
        resource: amount
        for resource, amount in pod.requests.items()
        if "/" not in resource
        or "kubernetes.io/" in resource
        or not (resource in ignored or resource.partition("/")[0] in ignored_groups)
    }


@hook(
    "filter",
    NAME,
    local=True,
    needs=_needs,
    reads=lambda pod: tuple(pod.requests.items()),
    retry_on=Change.POD_REMOVED
    | Change.POD_RESIZED
    | Change.NODE_ALLOCATABLE
    | Change.DEVICE_CLASSES,
)
def full_nodes(
    pod: Pod,
    nodes: Nodes,
    *,
    ignored_resources: tuple[str, ...] = (),
    ignored_resource_groups: tuple[Annotated[str, Meta(pattern="^[^/]+$")], ...] = (),
) -> Rejections:
    requests = _checked_requests(pod, ignored_resources, ignored_resource_groups)
    resources = ("pods", *requests)
    if nodes.rows is None and not nodes.what_ifs:
        places, *rooms = nodes.cluster.row_cache.get(resources, _free, nodes, resources)
        floors = iter(nodes.cluster.row_cache.floors(resources))
    else:
        places, *rooms = _free(nodes, resources)(every_row)
        floors = repeat(-np.inf)
    if next(floors) < 1 and _any_below(places, 1):
        yield TOO_MANY_PODS, places < 1
    for (resource, amount), room, least in zip(requests.items(), rooms, floors):
        if least < float(amount) and _any_below(room, float(amount)):
            reason, allocatable = INSUFFICIENT.format(resource), nodes.allocatable[resource]
            short, too_small = room < float(amount), allocatable < float(amount)
            if nodes.cluster.devices.class_serving(resource, nodes.cluster.release):
                # Where no device plugin has the resource, DynamicResources has the say.
                short, too_small = short & (allocatable > 0), too_small & (allocatable > 0)
            yield reason, short
            yield Unresolvable(reason), too_small


def _free(nodes: Nodes, resources: Sequence[str]) -> Formula:
    columns = [(nodes.allocatable[each], nodes.requested[each]) for each in resources]
    return lambda take: [take(allocatable) - take(requested) for allocatable, requested in columns]


def _any_below(values: Numbers, limit: float) -> bool:
    return bool(len(values)) and values.item(values.argmin()) < limit  # quicker than a mask


@hook("score", NAME, local=True, range=(0, MAX_SCORE))
def allocation(pod: Pod, nodes: Nodes, *, scoring_strategy: Strategy = _LEAST_ALLOCATED) -> Score:
    requests, cluster = pod.spec.requests.scored_incoming, nodes.cluster
    if scoring_strategy.resources and not scored_resources(scoring_strategy.resources, requests):
        return 0
    key = scoring_strategy, *requests.items()
    return cluster.row_cache.get(key, _allocation, cluster, scoring_strategy, requests)[0]


def _allocation(cluster: ClusterView, strategy: Strategy, requests: Amounts) -> Formula:
    """A weighted mean over resources. One that a node lacks is left out of that node's mean."""
    by_shape = strategy.type == "RequestedToCapacityRatio"
    table = shape_table(strategy.requested_to_capacity_ratio) if by_shape else None
    least, resources = strategy.type == "LeastAllocated", []
    for each in scored_resources(strategy.resources, requests):
        name = each.name
        columns = cluster.scored_requests if name in ("cpu", "memory") else cluster.requested
        used = columns.vector(name, len(cluster.nodes))
        resources.append(
            (cluster.nodes.capacity(name), used, float(requests[name]), each.weight or 1)
        )

    def formula(take: Take) -> tuple[Numbers]:
        total: Any = None
        weights: Numbers | int = 0
        for capacity, used, added, weight in resources:
            amounts = take(capacity.amounts)
            part = at_most(take(used) + added, amounts)
            score = _percentage(rest_of(amounts, part) if least else part, capacity, take)
            counted = None if capacity.present is None else take(capacity.present)
            if table is not None:
                score = table[np.asarray(score, np.intp)] * (amounts > 0)
                counted = score > 0
            if weight != 1:
                score *= weight
            if total is not None:
                score += total
            total = score
            weights = weights + (weight if counted is None else counted * float(weight))
        total /= float(weights) if isinstance(weights, int) else np.maximum(weights, 1)
        return (floor(total + 0.5 if by_shape else total),)

    return formula


def _percentage(part: Numbers, capacity: Allocatable, take: Take) -> Numbers:
    """`part` as a percentage of the allocatable, rounded down. It may overwrite `part`."""
    divisor = take(capacity.divisor)
    if capacity.largest > _EXACT_IN_FLOATS:
        exact = np.asarray(part, np.int64) * MAX_SCORE // np.asarray(divisor, np.int64)
        return exact.astype(np.float64)
    part *= float(MAX_SCORE)
    part /= divisor
    return floor(part)


PLUGIN = Plugin(NAME, (full_nodes, allocation), other_points=("preFilter", "preScore"))
