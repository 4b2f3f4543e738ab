"""NodeResourcesFit: whether a pod's requests fit, and how full they would leave the node."""

from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler.cluster.vectors import Numbers, frozen
from scheduler.framework.changes import Change
from scheduler.framework.config_schema import Percentage, Section
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Incurable, Plugin, Rejections, node_filter, scorer
from scheduler.framework.resource_scoring import ScoredResource, scored_resources
from scheduler.framework.scoring import Score
from scheduler.model.pod import Pod

NAME = "NodeResourcesFit"
TOO_MANY_PODS = "Too many pods"
INSUFFICIENT = "Insufficient {}"

_MAX_SHAPE_SCORE = 10
# Up to here, a float division by it rounds down to the same percentage as an integer one.
_EXACT_IN_FLOATS = 2**46


class ShapePoint(Section, frozen=True):
    utilization: Percentage = 0
    score: Annotated[int, Meta(ge=0, le=_MAX_SHAPE_SCORE)] = 0


class Shape(Section, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("the shape's utilization must increase from point to point")


class Strategy(Section, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[ScoredResource, ...] = ()
    requested_to_capacity_ratio: Shape | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("this type needs requestedToCapacityRatio.shape")


_LEAST_ALLOCATED = Strategy("LeastAllocated")


@node_filter(
    name=NAME,
    local=True,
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
    for resource, amount in pod.requests.items():
        extended = "/" in resource and "kubernetes.io/" not in resource
        if extended and (
            resource in ignored_resources or resource.partition("/")[0] in ignored_resource_groups
        ):
            continue
        capacity = allocatable[resource]
        short = capacity - requested[resource] < float(amount)
        if np.count_nonzero(short):
            yield INSUFFICIENT.format(resource), short
            yield Incurable(INSUFFICIENT.format(resource)), capacity < float(amount)


@scorer(name=NAME, range=(0, MAX_SCORE), local=True)
def allocation(pod: Pod, nodes: Nodes, *, scoring_strategy: Strategy = _LEAST_ALLOCATED) -> Score:
    """A weighted mean over resources. One that a node lacks is left out of that node's mean."""
    requests, cluster = pod.spec.requests.scored_incoming, nodes.cluster
    by_shape = scoring_strategy.type == "RequestedToCapacityRatio"
    total = np.zeros(len(nodes))
    weights: Numbers | float = 0.0
    for resource in scored_resources(scoring_strategy.resources, requests):
        name, weight = resource.name, resource.weight or 1
        capacity = nodes.allocatable[name]
        columns = cluster.scored_requests if name in ("cpu", "memory") else cluster.requested
        used = nodes.pick(columns.vector(name, len(cluster.nodes))) + float(requests[name])
        np.minimum(used, capacity, out=used)
        if scoring_strategy.type == "LeastAllocated":
            used = np.subtract(capacity, used, out=used)
        smallest, largest = cluster.nodes.allocatable_range(name)
        score = _percentage(used, capacity if smallest else np.maximum(capacity, 1), largest)
        counted = True if smallest else capacity > 0
        if by_shape:
            score = _shape_table(scoring_strategy)[score.astype(np.intp)] * counted
            counted = score > 0
        total += score if weight == 1 else score * weight
        weights = weights + weight * counted
    total /= np.maximum(weights, 1)
    return np.floor(total + 0.5 if by_shape else total, out=total)


def _percentage(part: Numbers, whole: Numbers, largest: float) -> Numbers:
    """Rounded down. Overwrites `part`."""
    if largest > _EXACT_IN_FLOATS:
        return (part.astype(np.int64) * MAX_SCORE // whole.astype(np.int64)).astype(np.float64)
    part *= MAX_SCORE
    part /= whole
    return np.floor(part, out=part)


@lru_cache(maxsize=64)
def _shape_table(strategy: Strategy) -> Numbers:
    """The score at each utilisation from 0 to 100."""
    assert strategy.requested_to_capacity_ratio is not None
    points = strategy.requested_to_capacity_ratio.shape
    xs = [point.utilization for point in points]
    ys = [point.score * MAX_SCORE // _MAX_SHAPE_SCORE for point in points]

    def at(x: int) -> int:
        i = bisect_left(xs, x)
        if i in (0, len(xs)):
            return ys[0] if i == 0 else ys[-1]
        # int() rounds towards zero, as Go's division does on a falling line.
        return ys[i - 1] + int((ys[i] - ys[i - 1]) * (x - xs[i - 1]) / (xs[i] - xs[i - 1]))

    return frozen(np.array([at(x) for x in range(101)], np.float64))


PLUGIN = Plugin(NAME, (full_nodes, allocation), other_points=("preFilter", "preScore"))
