"""A pod's required rules as its author wrote them, each with the field that holds it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from scheduler.analysis import phrases
from scheduler.model import wire
from scheduler.model.node_rules import NODE_NAME
from scheduler.model.pod import Pod, read_pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.selectors import Requirement
from scheduler.plugins.pod_topology_spread import HARD

Path = tuple[str | int, ...]

NODE_AFFINITY: Path = ("spec", "affinity", "nodeAffinity", wire.REQUIRED)


@dataclass(frozen=True)
class Rule:
    text: str
    path: Path
    content: Requirement | AffinityTerm | wire.SpreadConstraint | None = None
    removal: Path | None = None
    """What to delete to drop the rule, if not `path`: a term left empty would match no node."""

    @property
    def field(self) -> str:
        return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in self.path)[1:]

    @property
    def is_node_affinity(self) -> bool:
        return self.path[: len(NODE_AFFINITY)] == NODE_AFFINITY


def rules_of(pod: Pod, manifest: wire.Pod) -> Iterator[Rule]:
    for key, value in manifest.spec.node_selector.items():
        path = ("spec", "nodeSelector", key)
        yield Rule(f"nodeSelector {key}={value}", path, Requirement(key, "In", (value,)))
    yield from _node_expressions(manifest.spec.affinity.node_affinity.required)
    for name, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
        terms = (t for t in pod.spec.affinity.terms if t.required and t.weight == sign)
        for i, term in enumerate(terms):
            text = phrases.term(term, pod.namespace)
            yield Rule(text, ("spec", "affinity", name, wire.REQUIRED, i), term)
    for i, constraint in enumerate(pod.spec.spread):
        if constraint.when_unsatisfiable == HARD:
            text = phrases.spread(constraint)
            yield Rule(text, ("spec", "topologySpreadConstraints", i), constraint)


def without(rule: Rule, manifest: wire.Pod) -> Pod:
    data = _without(msgspec.to_builtins(manifest), rule.removal or rule.path)
    return read_pod(msgspec.convert(data, wire.Pod))


def _node_expressions(required: wire.NodeSelector | None) -> Iterator[Rule]:
    terms = (required and required.node_selector_terms) or ()
    for i, term in enumerate(terms):
        which = f" (alternative {i + 1} of {len(terms)})" if len(terms) > 1 else ""
        alone = len(term.match_expressions) + len(term.match_fields) == 1
        by_name = [Requirement(NODE_NAME, each.operator, each.values) for each in term.match_fields]
        by_label = [Requirement.read(each) for each in term.match_expressions]
        for name, requirements in (("matchExpressions", by_label), ("matchFields", by_name)):
            for j, requirement in enumerate(requirements):
                yield Rule(
                    f"node affinity {phrases.requirement(requirement)}{which}",
                    (*NODE_AFFINITY, "nodeSelectorTerms", i, name, j),
                    requirement,
                    NODE_AFFINITY if alone else None,
                )


def _without(data: Any, path: Path) -> Any:
    copy: Any = dict(data) if isinstance(data, Mapping) else list(data)
    if len(path) == 1:
        del copy[path[0]]
    else:
        copy[path[0]] = _without(copy[path[0]], path[1:])
    return copy
