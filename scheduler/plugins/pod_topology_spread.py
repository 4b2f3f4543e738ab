"""PodTopologySpread: keeps a group of pods even across the domains of a topology key."""

import math
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs

from scheduler.cluster.columns import MISSING
from scheduler.cluster.vectors import Mask, Numbers, Rows
from scheduler.framework.changes import Change, PodChange
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, Rejections, hook, scorer
from scheduler.framework.reasons import Unresolvable
from scheduler.framework.scoring import Score
from scheduler.model import validation
from scheduler.model.node_rules import HARD_EFFECTS, HOSTNAME, ZONE
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import spread_group, spread_selector
from scheduler.model.selectors import PodGroup
from scheduler.model.strict import to_plain
from scheduler.model.wire import SpreadConstraint

NAME = "PodTopologySpread"
TOO_SKEWED = "node(s) didn't match pod topology spread constraints"
MISSING_LABEL = Unresolvable(f"{TOO_SKEWED} (missing required label)")

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"
_SYSTEM_DEFAULTS = (SpreadConstraint(3, HOSTNAME, SOFT), SpreadConstraint(5, ZONE, SOFT))

Constraints = tuple[SpreadConstraint, ...]
Defaulting = Literal["System", "List"]


class _Rule(NamedTuple):
    constraint: SpreadConstraint
    group: PodGroup
    matches_itself: bool


class Skew(NamedTuple):
    rule: _Rule
    eligible: Mask | None
    totals: Numbers
    """The group's pods, by domain code."""
    levels: Numbers
    """The totals of the eligible domains."""
    floor: Numbers | float
    """The global minimum: the lowest level, or 0 with fewer domains than `minDomains`."""


def _may_unblock(pod: Pod, nodes: Nodes, change: PodChange) -> bool:
    """Whether a pod joined or left a group that is being spread."""
    rules = _rules(pod, nodes, HARD, (SpreadConstraint(when_unsatisfiable=HARD),))
    return any(change.joins_or_leaves(rule.group, nodes.cluster) for rule in rules)


def _watched(pod: Pod, nodes: Nodes, *, default_constraints: Constraints) -> list[PodGroup]:
    return [rule.group for rule in _rules(pod, nodes, HARD, default_constraints)]


def _reads(pod: Pod) -> Hashable:
    """What the filter reads of a pod. None for default constraints, which depend on Services."""
    spec = pod.spec
    if not spec.spread:
        return None
    selectors = (spread_selector(each, pod.labels) for each in spec.spread)
    selected = tuple((each, each.matches(pod.labels)) for each in selectors)
    limits = tuple(structs.replace(each, label_selector=None) for each in spec.spread)
    return limits, selected, pod.namespace, spec.required_nodes, spec.tolerations


@hook(
    "filter",
    NAME,
    first_reason_only=True,
    retry_on=Change.POD_ADDED
    | Change.POD_REMOVED
    | Change.POD_LABELS
    | Change.POD_TERMINATING
    | Change.NODE_LABELS
    | Change.NODE_TAINTS
    | Change.NODE_REMOVED
    | Change.SIBLINGS,
    retry_if=_may_unblock,
    watched=_watched,
    reads=_reads,
)
def skewed_nodes(pod: Pod, nodes: Nodes, *, default_constraints: Constraints = ()) -> Rejections:
    if not pod.spec.spread and not default_constraints:
        return
    for rule, eligible, totals, levels, floor in skews(pod, nodes, default_constraints):
        constraint, group, matches_itself = rule
        column = nodes.cluster.nodes.label(constraint.topology_key)
        codes = nodes.pick(column.codes)
        if not column.complete:
            yield MISSING_LABEL, codes == MISSING
        allowance = constraint.max_skew - matches_itself
        if not nodes.what_ifs:
            yield TOO_SKEWED, (totals - floor > allowance)[codes]
            continue
        # A change to one node's pods moves its own domain only, so that domain is compared with
        # the lowest of the others.
        before = totals[codes]
        if len(levels) >= constraint.min_domains:
            runner_up = np.partition(levels, 1)[1] if len(levels) > 1 else np.inf
            floor = np.where(before == floor, runner_up, floor)
        change = nodes.change_in(group) * (1 if eligible is None else nodes.pick(eligible))
        yield TOO_SKEWED, before + change - floor > allowance


def skews(pod: Pod, nodes: Nodes, default_constraints: Constraints = ()) -> list[Skew]:
    """For each DoNotSchedule constraint, the matching pods in each domain."""
    rules = _rules(pod, nodes, HARD, default_constraints)
    if not rules:
        return []
    with_keys, found = _with_all_keys(nodes, rules), []
    for rule in rules:
        column = nodes.cluster.nodes.label(rule.constraint.topology_key)
        eligible = _eligible(pod, nodes, rule.constraint, with_keys)
        totals = _domain_totals(nodes, rule.group, column.codes, len(column.values), eligible)
        levels = totals[column.in_use(eligible)]
        floor = levels.min() if len(levels) >= max(rule.constraint.min_domains, 1) else 0
        found.append(Skew(rule, eligible, totals, levels, floor))
    return found


@scorer(name=NAME, range=(0, MAX_SCORE))
def evenness(
    pod: Pod,
    nodes: Nodes,
    *,
    default_constraints: Constraints = (),
    defaulting_type: Defaulting = "System",
) -> Score | None:
    found = _crowding_where_scored(pod, nodes, default_constraints, defaulting_type)
    if found is None:
        return None
    crowding, scored = found
    if scored is None:
        return _fewest_first(crowding)
    scores = np.zeros(len(nodes))
    if np.count_nonzero(scored):
        scores[scored] = _fewest_first(crowding)
    return scores


def raw_score(
    pod: Pod,
    nodes: Nodes,
    default_constraints: Constraints = (),
    defaulting_type: Defaulting = "System",
) -> Numbers:
    raw = np.zeros(len(nodes))
    if found := _crowding_where_scored(pod, nodes, default_constraints, defaulting_type):
        crowding, scored = found
        raw[slice(None) if scored is None else scored] = np.floor(np.add(crowding, 0.5))
    return raw


def _crowding_where_scored(
    pod: Pod, nodes: Nodes, defaults: Constraints, defaulting: Defaulting
) -> tuple[Numbers | int, Mask | None] | None:
    """The raw scores of the candidates with every topology key, and their mask (None for all)."""
    by_system = defaulting == "System" and not pod.spec.spread
    rules = _rules(pod, nodes, SOFT, _SYSTEM_DEFAULTS if by_system else defaults)
    if not rules:
        return None
    # The system's defaults must also work on nodes that have no zone.
    with_keys = None if by_system else _with_all_keys(nodes, rules)
    if with_keys is None:
        return sum(_crowding(pod, nodes, rule, None) for rule in rules), None
    scored = nodes.pick(with_keys)
    if not np.count_nonzero(scored):
        return 0, scored
    view = nodes.narrowed(scored.nonzero()[0] if nodes.rows is None else nodes.rows[scored])
    return sum(_crowding(pod, view, rule, with_keys) for rule in rules), scored


def _crowding(pod: Pod, nodes: Nodes, rule: _Rule, with_keys: Mask | None) -> Numbers:
    """One constraint's raw score: the domain's pods times log(domains + 2), plus maxSkew - 1."""
    constraint, cluster = rule.constraint, nodes.cluster
    column = cluster.nodes.label(constraint.topology_key)
    if constraint.topology_key == HOSTNAME:
        counts = nodes.pick(cluster.groups.tally(rule.group).dense(len(column.codes)))
        crowding = counts * math.log(len(nodes) + 2)
        crowding += constraint.max_skew - 1
    else:
        # Here a node without the label is in the domain "".
        all_codes = column.codes
        if not column.complete and "" in column.code_of:
            all_codes = np.where(all_codes == MISSING, column.code_of[""], all_codes)
        codes, eligible = nodes.pick(all_codes), _eligible(pod, nodes, constraint, with_keys)
        totals = _domain_totals(nodes, rule.group, all_codes, len(column.values), eligible)
        domains = np.count_nonzero(np.bincount(codes))
        crowding = (totals * math.log(domains + 2) + (constraint.max_skew - 1))[codes]
    return crowding if column.complete else crowding * nodes.has_label(constraint.topology_key)


def _fewest_first(crowding: Numbers | int) -> Score:
    rounded = np.floor(np.add(crowding, 0.5))
    lowest, highest = rounded[rounded.argmin()], rounded[rounded.argmax()]
    if not highest:
        return MAX_SCORE
    np.subtract(highest + lowest, rounded, out=rounded)
    rounded *= MAX_SCORE
    rounded /= highest
    scores: Numbers = np.floor(rounded, out=rounded)
    return scores


def _rules(pod: Pod, nodes: Nodes, strictness: str, defaults: Constraints) -> list[_Rule]:
    """The pod's constraints whose `whenUnsatisfiable` is `strictness`.

    A pod with no constraints gets the defaults, if a Service or controller selects it.
    """
    if pod.spec.spread:
        constraints = [each for each in pod.spec.spread if each.when_unsatisfiable == strictness]
        selectors = [spread_selector(each, pod.labels) for each in constraints]
    elif defaults and (siblings := nodes.cluster.objects.siblings(pod)).requirements:
        constraints = [each for each in defaults if each.when_unsatisfiable == strictness]
        selectors = [siblings] * len(constraints)
    else:
        return []
    return [
        _Rule(constraint, spread_group(selector, pod.namespace), selector.matches(pod.labels))
        for constraint, selector in zip(constraints, selectors)
    ]


def _with_all_keys(nodes: Nodes, rules: Sequence[_Rule]) -> Mask | None:
    """Which of the cluster's nodes have every topology key. None if all do."""
    columns = (nodes.cluster.nodes.label(rule.constraint.topology_key) for rule in rules)
    return _all_of([column.codes != MISSING for column in columns if not column.complete])


def _eligible(
    pod: Pod, nodes: Nodes, constraint: SpreadConstraint, with_keys: Mask | None
) -> Mask | None:
    """The nodes whose pods and domains count, feasible or not. None stands for all of them."""
    table, spec = nodes.cluster.nodes, pod.spec
    masks = [] if with_keys is None else [with_keys]
    if constraint.node_affinity_policy == "Honor" and spec.required_nodes is not None:
        masks.append(table.selected(spec.required_nodes))
    if constraint.node_taints_policy == "Honor":
        untolerated = table.untolerated(spec.tolerations, HARD_EFFECTS)
        if untolerated is not None:
            masks.append(untolerated == 0)
    return _all_of(masks)


def _all_of(masks: list[Mask]) -> Mask | None:
    return np.logical_and.reduce(masks) if masks else None


def _domain_totals(
    nodes: Nodes, group: PodGroup, codes: Rows, domains: int, eligible: Mask | None
) -> Numbers:
    tally = nodes.cluster.groups.tally(group)
    counts = tally.counts if eligible is None else tally.counts * eligible[tally.rows]
    return np.bincount(codes[tally.rows], counts, domains).astype(np.float64, copy=False)


def _check(
    *, default_constraints: Constraints = (), defaulting_type: Defaulting = "System"
) -> None:
    if default_constraints and defaulting_type == "System":
        raise ValueError("defaultingType: must be List when there are defaultConstraints")
    validation.refuse(
        validation.spread_faults(to_plain(default_constraints), "defaultConstraints", strict=False)
    )
    for i, constraint in enumerate(default_constraints):
        if constraint.label_selector is not None:
            raise ValueError(f"defaultConstraints[{i}].labelSelector: it is deduced for each pod")


PLUGIN = Plugin(
    NAME, (skewed_nodes, evenness), weight=2, other_points=("preFilter", "preScore"), check=_check
)
