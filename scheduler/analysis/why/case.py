"""The input and output of a describer, which puts one filter plugin's rejections into words."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scheduler.analysis import phrases
from scheduler.analysis.why.rules import Rule
from scheduler.cluster.vectors import Mask, Numbers
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Step
from scheduler.framework.verdict import Verdict
from scheduler.model.node_rules import HOSTNAME, NodeSelector
from scheduler.model.pod import Pod


class Case(NamedTuple):
    pod: Pod
    nodes: Nodes
    """Every node."""
    step: Step
    verdict: Verdict
    """The verdict of this filter alone."""
    rules: Sequence[Rule]

    def rejected_for(self, text: str) -> Mask:
        masks = (reason.nodes for reason in self.verdict.reasons() if reason.text == text)
        return next(masks, np.zeros(len(self.nodes), bool))

    def rejects(self, pod: Pod) -> Mask:
        """The nodes that this filter rejects for `pod`, a variant of the one being explained."""
        rejected = np.zeros(len(self.nodes), bool)
        for _, mask in self.step.call(pod, Nodes(self.nodes.cluster, pod)):
            rejected |= mask
        return rejected

    def is_one_node(self, key: str) -> bool:
        """Whether each domain of this topology key is a single node."""
        return key == HOSTNAME and self.nodes.cluster.nodes.label(key).distinct

    def value(self, key: str, row: int) -> str:
        return phrases.node_value(self.nodes.cluster.nodes.records[row], key)

    def values(self, selector: NodeSelector, row: int) -> str:
        keys = sorted({each.key for term in selector.terms for each in term.requirements})
        return ", ".join(self.value(key, row) for key in keys)


class Evidence(NamedTuple):
    rule: str
    nodes: Mask
    found: Callable[[int], str]
    """Says what breaks the rule on the node in a row. It is called before the describer resumes."""
    field: str | None = None
    nearest_first: Numbers | None = None


def arguments_of(step: Step) -> dict[str, Any]:
    return step.call.keywords if isinstance(step.call, partial) else {}


Describer = Callable[[Case], Iterator[Evidence]]
