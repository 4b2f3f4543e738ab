"""The most that any policy could allocate in a fill. docs/bound.md has the method."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Mask, Numbers, Rows
from scheduler.framework.config import read_config
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile
from scheduler.lab.packing import Demand, Supply, group_nodes, merge_nodes, merge_pods
from scheduler.lab.scenario import Scenario
from scheduler.model.pod import Pod
from scheduler.plugins.node_affinity import unselected_nodes
from scheduler.plugins.node_resources_fit import full_nodes
from scheduler.plugins.node_unschedulable import cordoned_nodes
from scheduler.plugins.registry import BUILTIN_PLUGINS
from scheduler.plugins.taint_toleration import tainted_nodes
from scheduler.policies.gpu_cards import GPU, WHOLE, GpuCards, split
from scheduler.sim.controllers.replacement import comes_back
from scheduler.sim.simulation import Simulation

KEPT_PERCENT = 95
"""`first_kept` keeps the pods that arrive within this share of capacity."""

_NODE_RULES = (cordoned_nodes, tainted_nodes, unselected_nodes)
"""The filters whose verdict does not depend on other pods."""
_MOST_RESOURCES = 8
_MOST_TELLING_RULES = 64
"""Only the commonest rules have a say in which nodes count as alike."""


def upper_bounds(
    scenario: Scenario, pods: Sequence[Pod], *, any_victim: bool = True
) -> dict[str, float]:
    """Bounds on the percentage of the scarce resource that is allocated once `pods` have arrived.

    `any_refused` holds whichever pods a policy refuses. `first_kept` holds if it keeps all that
    arrive within 95% of capacity, and is left out if none can, or if no pod comes after those.

    A plugin's post-filter may evict a running pod of any priority. If no policy has one, pass
    `any_victim=False` for tighter bounds.
    """
    from scheduler.lab.packing_program import PackingProgram  # HiGHS is slow to import

    capacity = scenario.capacity[scenario.scarce]
    if not capacity:
        return {}
    arrived = accumulate(map(scenario.size_of, pods))
    room = capacity * KEPT_PERCENT / 100 - scenario.present[scenario.scarce]
    first = sum(total <= room for total in arrived)

    start = Simulation(read_config(None, BUILTIN_PLUGINS), scenario.cluster)
    incoming = [*pods, *start.unbound]
    if incoming:
        leaving = _evictable(start.cluster, incoming, any_victim)
        supply, demand = _packing(start.cluster, scenario, incoming, first, leaving)
        program = PackingProgram(supply, merge_pods(demand, supply))
        added = {"any_refused": program.most(keeping=False)}
        if first < len(pods):
            added["first_kept"] = program.most(keeping=True)
    else:
        added = {"any_refused": 0}
    staying = float(start.cluster.requested.vector(scenario.scarce, len(start.cluster.nodes)).sum())
    return {key: 100 * (staying + x) / capacity for key, x in added.items() if x is not None}


def is_bounded(profile: Profile, scenario: Scenario) -> bool:
    """Whether the profile runs, in full, the filters that the bounds rest on."""
    arguments = {step.hook: step.arguments for step in profile.filters}
    runs_them = all(hook in arguments for hook in (*_NODE_RULES, full_nodes))
    if scenario.demand[GPU] and not any(hook.name == "gpu-cards" for hook in arguments):
        return False
    return runs_them and not any(arguments[full_nodes].values())


def _evictable(cluster: Cluster, incoming: Sequence[Pod], any_victim: bool) -> list[Pod]:
    """The running pods that may be gone, or elsewhere, by the end."""
    priorities = (pod.priority for pod in incoming if pod.spec.may_preempt)
    highest = max(priorities, default=None)
    below = -math.inf if highest is None else math.inf if any_victim else highest
    running = (pod for pod in cluster.pods.values() if pod.node_name in cluster.nodes.row_of)
    return [pod for pod in running if pod.priority < below or pod.terminating]


class _Shape(NamedTuple):
    """All that tells two pods apart here."""

    requests: tuple[int, ...]
    on_cards: int
    """The GPU request that needs cards with room."""
    rule: int | None
    """Which nodes it may go to. None for a running pod that nothing would replace."""
    home: int | None
    """The class of a running pod's node, where it may stay whatever the rules say."""


def _packing(
    cluster: Cluster,
    scenario: Scenario,
    incoming: Sequence[Pod],
    first: int,
    leaving: Sequence[Pod],
) -> tuple[Supply, Demand]:
    """Takes the `leaving` pods out of the cluster, and lists them with those to be placed."""
    pods, nodes = [*incoming, *leaving], Nodes(cluster, incoming[0])
    resources = _tightest_resources(scenario)
    overfull = _with_overfull_cards(cluster, nodes)
    # An overcommitted node may keep what it has.
    limits = [np.maximum(nodes.allocatable[each], nodes.requested[each]) for each in resources]
    for pod in leaving:
        cluster.remove_pod(pod.uid)
    room = np.transpose([limit - nodes.requested[each] for limit, each in zip(limits, resources)])

    rules, examples = _rules_of(pods)
    commonest = Counter(rules).most_common(_MOST_TELLING_RULES)
    class_of = group_nodes(room, [_allowed(cluster, examples[rule]) for rule, _ in commonest])
    supply = merge_nodes(class_of, room, GpuCards.of(nodes).free(nodes))

    shapes = []
    for pod, rule in zip(pods, rules):
        requests = tuple(1 if each == "pods" else pod.requests[each] for each in resources)
        row = cluster.nodes.row_of.get(pod.node_name)
        if row is None:
            shapes.append(_Shape(requests, pod.requests[GPU], rule, None))
        else:
            on_cards = 0 if overfull[row] else pod.requests[GPU]
            shapes.append(
                _Shape(requests, on_cards, rule if comes_back(pod) else None, int(class_of[row]))
            )
    open_to = [_any_by_class(class_of, _allowed(cluster, pod)) for pod in examples]
    return supply, _demand(Counter(shapes), Counter(shapes[:first]), open_to)


def _demand(counts: Mapping[_Shape, int], kept: Counter[_Shape], open_to: list[Mask]) -> Demand:
    allowed = np.zeros((len(counts), len(open_to[0])), bool)
    for classes, shape in zip(allowed, counts):
        if shape.rule is not None:
            classes |= open_to[shape.rule]
        if shape.home is not None:
            classes[shape.home] = True
    cards, shares = np.array([split(shape.on_cards) for shape in counts], float).T
    return Demand(
        count=np.array(list(counts.values()), float),
        kept=np.array([kept[shape] for shape in counts], float),
        requests=np.array([shape.requests for shape in counts], float),
        cards=cards,
        share=shares,
        allowed=allowed,
    )


def _tightest_resources(scenario: Scenario) -> list[str]:
    """The scarce one comes first."""
    demand, capacity = scenario.demand, scenario.capacity
    by_load = sorted(demand, key=lambda name: capacity[name] / demand[name])
    return list(dict.fromkeys([scenario.scarce, "pods", *by_load]))[:_MOST_RESOURCES]


def _with_overfull_cards(cluster: Cluster, nodes: Nodes) -> Mask:
    """The nodes whose running pods hold more of some card than there is."""
    held: Numbers = np.zeros(len(nodes))
    for pod in cluster.pods.values():
        if (row := cluster.nodes.row_of.get(pod.node_name)) is not None:
            held[row] += math.prod(split(pod.requests[GPU]))
    free = GpuCards.of(nodes).free(nodes).sum(axis=1)
    cards = np.minimum(nodes.allocatable[GPU] // WHOLE, GpuCards.MAX_CARDS)
    overfull: Mask = held + free > cards * WHOLE
    return overfull


def _rules_of(pods: Sequence[Pod]) -> tuple[list[int], list[Pod]]:
    """For each pod the number of its node rules, and for each number a pod that has those."""
    numbers: dict[Hashable, int] = {}
    by_spec = {
        key: numbers.setdefault(tuple(h.reads and h.reads(pod) for h in _NODE_RULES), len(numbers))
        for key, pod in {id(pod.spec): pod for pod in pods}.items()
    }
    rules = [by_spec[id(pod.spec)] for pod in pods]
    return rules, list(dict(zip(rules, pods)).values())


def _allowed(cluster: Cluster, pod: Pod) -> Mask:
    nodes = Nodes(cluster, pod)
    allowed = np.ones(len(nodes), bool)
    for rule in _NODE_RULES:
        for _, rejected in rule(pod, nodes):
            allowed &= ~rejected
    return allowed


def _any_by_class(class_of: Rows, nodes: Mask) -> Mask:
    return np.bincount(class_of, nodes) > 0
