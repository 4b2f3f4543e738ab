"""NodeResourcesFit: whether a pod's requests fit, and how full they would leave the node."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler.cluster.node_table import Allocatable
from scheduler.cluster.vectors import Numbers
from scheduler.framework.changes import Change
from scheduler.framework.config_schema import Section
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, Rejections, hook, scorer
from scheduler.framework.reasons import Unresolvable
from scheduler.framework.resource_scoring import ScoredResource, scored_resources, used_with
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
    retry_on=Change.POD_REMOVED | Change.POD_RESIZED | Change.NODE_ALLOCATABLE,
)
def full_nodes(
    pod: Pod,
    nodes: Nodes,
    *,
    ignored_resources: tuple[str, ...] = (),
    ignored_resource_groups: tuple[Annotated[str, Meta(pattern="^[^/]+$")], ...] = (),
) -> Rejections:
    allocatable, requested = nodes.allocatable, nodes.requested
    yield TOO_MANY_PODS, requested["pods"] >= allocatable["pods"]
    requests = _checked_requests(pod, ignored_resources, ignored_resource_groups)
    for resource, amount in requests.items():
        capacity = allocatable[resource]
        short = capacity - requested[resource] < float(amount)
        if np.count_nonzero(short):
            yield INSUFFICIENT.format(resource), short
            yield Unresolvable(INSUFFICIENT.format(resource)), capacity < float(amount)


@scorer(name=NAME, range=(0, MAX_SCORE))
def allocation(pod: Pod, nodes: Nodes, *, scoring_strategy: Strategy = _LEAST_ALLOCATED) -> Score:
    """A weighted mean over resources. One that a node lacks is left out of that node's mean."""
    requests, cluster = pod.spec.requests.scored_incoming, nodes.cluster
    by_shape = scoring_strategy.type == "RequestedToCapacityRatio"
    total: Numbers | None = None
    weights: Numbers | int = 0
    for resource in scored_resources(scoring_strategy.resources, requests):
        name, weight = resource.name, resource.weight or 1
        capacity = cluster.nodes.capacity(name)
        columns = cluster.scored_requests if name in ("cpu", "memory") else cluster.requested
        part = used_with(columns, name, requests, capacity)
        if scoring_strategy.type == "LeastAllocated":
            np.subtract(capacity.amounts, part, out=part)
        score, counted = _percentage(part, capacity), capacity.present
        if by_shape:
            table = shape_table(scoring_strategy.requested_to_capacity_ratio)
            score = table[score.astype(np.intp)] * (capacity.amounts > 0)
            counted = score > 0
        if weight != 1:
            score *= weight
        total = score if total is None else np.add(total, score, out=total)
        weights = weights + (weight if counted is None else counted * float(weight))
    if total is None:
        return 0
    total /= float(weights) if isinstance(weights, int) else np.maximum(weights, 1)
    return nodes.pick(np.floor(total + 0.5 if by_shape else total, out=total))


def _percentage(part: Numbers, capacity: Allocatable) -> Numbers:
    """`part` as a percentage of the allocatable, rounded down. It may overwrite `part`."""
    if capacity.largest > _EXACT_IN_FLOATS:
        exact = part.astype(np.int64) * MAX_SCORE // capacity.divisor.astype(np.int64)
        return exact.astype(np.float64)
    part *= float(MAX_SCORE)
    part /= capacity.divisor
    return np.floor(part, out=part)


PLUGIN = Plugin(NAME, (full_nodes, allocation), other_points=("preFilter", "preScore"))
