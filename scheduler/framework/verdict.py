"""Which nodes the filters rejected, and why.

Filters all run over every node, which is cheaper than narrowing between them. kube-scheduler stops
at the first plugin that rejects a node, so reasons are attributed in that order afterwards, and
only when someone asks.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scheduler.cluster.vectors import Mask
from scheduler.framework.profile import Step
from scheduler.framework.reasons import Fault, Unresolvable


class Reason(NamedTuple):
    step: Step
    text: str
    nodes: Mask


class Verdict:
    __slots__ = ("_faulty", "_findings", "_steps", "outright", "rejected", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.rejected: Mask | None = None
        """None if every node passed."""
        self.outright = ""
        """Why the pod was turned away before any node was looked at."""
        self._faulty = False
        self._steps: frozenset[Step] | None = None
        self._findings: list[tuple[Step, list[tuple[str, Mask]]]] = []

    def add(self, step: Step, rejections: list[tuple[str, Mask]]) -> None:
        self._findings.append((step, rejections))
        self._steps = None
        for text, mask in rejections:
            self._faulty = self._faulty or isinstance(text, Fault)
            self.rejected = mask if self.rejected is None else self.rejected | mask

    def among(self, chosen: Mask) -> "Verdict":
        """The verdict on some of the nodes, as if the others had passed."""
        narrower = Verdict(self.size)
        for step, rejections in self._findings:
            narrower.add(step, [(text, mask & chosen) for text, mask in rejections])
        return narrower

    def rejections(self) -> Iterator[Reason]:
        """Every rejection, including those that an earlier step's hides from `reasons`."""
        return (Reason(step, *each) for step, found in self._findings for each in found)

    def passed_by(self, steps: Container[Step]) -> Mask:
        """The nodes that these steps passed, whatever the others found."""
        passed = np.ones(self.size, bool)
        for step, _, nodes in self.rejections():
            if step in steps:
                passed &= ~nodes
        return passed

    @property
    def passed(self) -> Mask:
        return np.ones(self.size, bool) if self.rejected is None else ~self.rejected

    def reasons(self) -> list[Reason]:
        """Each node appears under the first step that rejected it, once for each reason."""
        merged: dict[tuple[Step, str], Mask] = {}
        for step, text, nodes in self._attributed():
            key = (step, str(text))
            merged[key] = merged[key] | nodes if key in merged else nodes
        return [Reason(step, text, nodes) for (step, text), nodes in merged.items()]

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, text, nodes in self.reasons():
            counts[text] += int(np.count_nonzero(nodes))
        return counts

    def steps(self) -> frozenset[Step]:
        """The steps under which some node is counted."""
        if self._steps is None:
            self._steps = frozenset(reason.step for reason in self._attributed())
        return self._steps

    def resolvable(self) -> Mask:
        """The rejected nodes where evicting pods might help."""
        resolvable = ~self.passed
        for _, text, nodes in self._attributed():
            if isinstance(text, Unresolvable):
                resolvable &= ~nodes
        return resolvable

    def fault(self) -> Reason | None:
        if not self._faulty:
            return None
        return next((each for each in self._attributed() if isinstance(each.text, Fault)), None)

    def _attributed(self) -> Iterator[Reason]:
        unexplained = np.ones(self.size, bool)
        for step, rejections in self._findings:
            eligible = unexplained
            for text, mask in rejections:
                nodes = mask & (unexplained if step.hook.first_reason_only else eligible)
                if np.count_nonzero(nodes):
                    unexplained = unexplained & ~mask
                    yield Reason(step, text, nodes)


def unavailable(node_count: int, reasons: Mapping[str, int] | str) -> str:
    """kube-scheduler's "0/N nodes are available". It sorts reasons as text, counts included."""
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{count} {text}" for text, count in reasons.items() if count))
    return f"0/{node_count} nodes are available: {reasons}."
