"""Means with 95% confidence intervals."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import TypedDict

_ROUNDING = 1e-9


class Estimate(TypedDict):
    mean: float
    ci95: float | None
    """Half the interval's width. None from a single observation."""


def estimates(samples: Sequence[Mapping[str, float]], interval: bool = True) -> dict[str, Estimate]:
    """For each key, from the samples that have it."""
    keys = dict.fromkeys(key for each in samples for key in each)
    return {key: estimate([each[key] for each in samples if key in each], interval) for key in keys}


def excludes_zero(value: Estimate) -> bool:
    """Seeds that all agree have repeated one observation, which shows nothing of its spread."""
    width = value["ci95"]
    return width is not None and _ROUNDING * abs(value["mean"]) < width < abs(value["mean"])


def estimate(values: Sequence[float], interval: bool = True) -> Estimate:
    mean, freedom = fmean(values), len(values) - 1
    if not (freedom and interval):
        return {"mean": mean, "ci95": None}
    variance = math.fsum((value - mean) ** 2 for value in values) / freedom
    return {"mean": mean, "ci95": student_t(freedom) * math.sqrt(variance / len(values))}


@cache
def student_t(freedom: int) -> float:
    """The two-sided 95% point, by bisection. SciPy is too large a dependency for one number."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _coverage(angle, freedom) < 0.95 else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _coverage(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) tan(angle)), which for whole degrees of freedom is a finite series."""
    odd, cosine = freedom % 2, math.cos(angle)
    total, term = 0.0, cosine**odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total
