"""The `shape` of NodeResourcesFit and VolumeBinding: piecewise linear, utilization to score."""

from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler.cluster.vectors import Numbers, frozen
from scheduler.framework.config_schema import Percentage, Section
from scheduler.framework.plugin import MAX_SCORE

_MAX_SHAPE_SCORE = 10


class ShapePoint(Section, frozen=True):
    utilization: Percentage = 0
    score: Annotated[int, Meta(ge=0, le=_MAX_SHAPE_SCORE)] = 0


class Shape(Section, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("the shape's utilization must increase from point to point")


@lru_cache(maxsize=64)
def shape_table(shape: Shape) -> Numbers:
    """The score at each utilisation from 0 to 100."""
    points = shape.shape
    xs = [point.utilization for point in points]
    ys = [point.score * MAX_SCORE // _MAX_SHAPE_SCORE for point in points]

    def at(x: int) -> int:
        i = bisect_left(xs, x)
        if i in (0, len(xs)):
            return ys[0] if i == 0 else ys[-1]
        # int() rounds towards zero, as Go's division does on a falling line.
        return ys[i - 1] + int((ys[i] - ys[i - 1]) * (x - xs[i - 1]) / (xs[i] - xs[i - 1]))

    return frozen(np.array([at(x) for x in range(101)], np.float64))
