"""Running a profile's scorers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.failures import describe_failure_in
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Hook
from scheduler.framework.profile import Profile, Step
from scheduler.framework.reasons import PodFaultError
from scheduler.framework.running import Timings

# Keeps 28.999999999999996 from being truncated to 28.
_ROUNDING_SLACK = 1e-9

Score = Numbers | float
"""Whole numbers from 0 to 100: one for each node, or one for all."""


@dataclass(slots=True)
class Scores:
    nodes: Nodes
    varying: Numbers
    """The weighted sum of the scores that differ by node. It alone decides the ranking."""
    constant: float
    steps: dict[Step, Score]
    """What each step returned. One that skipped or failed is absent."""
    failures: dict[str, str]
    """By plugin, what went wrong."""

    @property
    def totals(self) -> Numbers:
        return self.varying + self.constant

    def by_step(self) -> Iterator[tuple[Step, Score]]:
        """The candidates' scores before weighting."""
        for step, score in self.steps.items():
            local = step.hook.local and isinstance(score, np.ndarray)
            yield step, self.nodes.pick(np.asarray(score)) if local else score

    def copied(self) -> "Scores":
        """Scores that still hold after the cluster has changed."""
        steps = {s: v.copy() if isinstance(v, np.ndarray) else v for s, v in self.steps.items()}
        return Scores(self.nodes, self.varying.copy(), self.constant, steps, self.failures)

    def of_one(self, row: int) -> "Scores":
        """As `copied`, for one candidate alone, which takes next to no memory."""
        rows = self.nodes.rows
        position = row if rows is None else int(rows.searchsorted(row))
        steps: dict[Step, Score] = {
            s: v.item(row if s.hook.local else position) if isinstance(v, np.ndarray) else v
            for s, v in self.steps.items()
        }
        nodes, varying = self.nodes.narrowed(np.array([row])), self.varying[[position]]
        return Scores(nodes, varying, self.constant, steps, self.failures)


def score_nodes(profile: Profile, nodes: Nodes, timings: Timings) -> Scores:
    """Sums the weighted scores. A scorer that fails is left out, so the pod is still placed.

    A local scorer scores every node of the cluster. The candidates are picked once, from the sum.
    """
    now, pod = nodes.cluster.meter.now, nodes.pod
    steps: dict[Step, Score] = {}
    failures: dict[str, str] = {}
    by_row: Numbers | None = None
    varying: Numbers | None = None
    constant = 0.0
    started = now()
    for step in profile.scorers:
        try:
            score = step.call(pod, nodes) if step.builtin else _checked_score(step, nodes)
        except PodFaultError as fault:
            timings.append((step, "Error", now() - started))
            raise PodFaultError(f'running PreScore plugin "{step.hook.name}": {fault}') from None
        except (Exception, SystemExit) as error:
            failures[step.hook.name] = describe_failure_in(step.hook.function, error)
            score, status = None, "Error"
        else:
            status = "Skip" if score is None else "Success"
        if score is not None:
            steps[step] = score
            if not isinstance(score, np.ndarray):
                constant += score * step.weight
            elif step.hook.local:
                by_row = _plus(by_row, score, step.weight)
            else:
                varying = _plus(varying, score, step.weight)
        finished = now()
        timings.append((step, status, finished - started))
        started = finished
    if by_row is not None:
        varying = _plus(varying, nodes.pick(by_row), 1)
    varying = np.zeros(len(nodes)) if varying is None else varying
    return Scores(nodes, varying, constant, steps, failures)


def _plus(total: Numbers | None, scores: Numbers, weight: int) -> Numbers:
    weighted = scores if weight == 1 else scores * float(weight)
    return weighted if total is None else total + weighted


def _checked_score(step: Step, nodes: Nodes) -> Score | None:
    # A division by zero is reported as a score that is not finite, so NumPy need not warn too.
    with np.errstate(all="ignore"):
        raw = step.call(nodes.pod, nodes)
        return None if raw is None else _rescaled(raw, step.hook, len(nodes))


def _rescaled(raw: Any, hook: Hook, size: int) -> Score:
    values = np.asarray(raw, np.float64)
    if values.shape not in ((), (size,)):
        raise ValueError(f"returned shape {values.shape} for {size} nodes")
    lowest, highest = float(values.min()), float(values.max())
    if not np.isfinite(highest - lowest):
        raise ValueError("returned a score that is NaN or infinite")
    low, high = hook.range or (lowest, highest)
    if lowest < low or highest > high:
        raise ValueError(f"returned {lowest:g} to {highest:g}, outside its range {hook.range}")
    if low == high:
        return 0.0
    scaled: Numbers = np.floor((values - low) / (high - low) * MAX_SCORE + _ROUNDING_SLACK)
    return scaled if values.ndim else float(scaled)


def share_of_highest(counts: Numbers) -> Score:
    """Scales the counts so that the highest is 100, as kube-scheduler's DefaultNormalizeScore."""
    highest = counts[counts.argmax()]  # quicker than max()
    return np.floor(counts * MAX_SCORE / highest) if highest else 0.0
