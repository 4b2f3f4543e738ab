"""Where every unbound pod, and every replica that a workload lacks, would land."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scheduler.analysis.inquiry import Inquiry
from scheduler.analysis.node_choice import named_or_selected, zone_of
from scheduler.analysis.placing import Placer, Progress, in_turn, quietly
from scheduler.framework.config import Config
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.wording import listed
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.controllers.replacement import evict, is_replaced, stays_with_its_node
from scheduler.sim.node_pools import Pool
from scheduler.sim.objects import ObjectSet


@dataclass(frozen=True)
class PreferenceCost:
    """How many nodes run more than daemons when pods are packed, with and without preferences."""

    nodes_with_preferences: int
    nodes_without_preferences: int


@dataclass(frozen=True)
class Outcome:
    placed: dict[str, str]
    pending: dict[str, str]
    by_node: dict[str, int]
    by_zone: dict[str, int]
    zones: dict[str, str]
    """The zone of each node in `by_node`, or "" for one that has none."""
    removed_nodes: list[str]
    moved_from: dict[str, str]
    preempted: dict[str, str]
    """By victim, the pod that took its place."""
    relaxed: dict[str, list[str]]
    new_nodes: dict[str, list[str]]
    preference_cost: PreferenceCost | None
    warnings: list[str]
    not_created: dict[str, str]
    """By pod, why its controller does not create it, or admission refuses it."""


def simulate(
    objects: ObjectSet,
    config: Config,
    *,
    without: Iterable[str] = (),
    strict: bool = False,
    pools: Sequence[Pool] = (),
    progress: Progress = quietly,
) -> Outcome:
    expanded = expand(objects)
    simulation = Inquiry.about(expanded, config)
    removed = sorted(
        {name for text in without for name in named_or_selected(text, simulation.cluster.nodes)}
    )
    moved_from, displaced = _remove_nodes(simulation, removed)
    gone = set(removed)
    waiting = in_turn(
        pod
        for pod in (*displaced, *simulation.unbound)
        if not (stays_with_its_node(pod) and gone.intersection(pod.spec.named_nodes or ()))
    )
    if strict:
        with simulation.trial():
            Placer(simulation, preempt=True, pack=True, pools=pools).settle(waiting, progress)
            unhindered = _nodes_in_use(simulation)
    placer = Placer(simulation, preempt=True, pack=strict, strict=strict, pools=pools)
    placer.settle(waiting, progress)

    for name, why in placer.not_created.items():
        simulation.warn(f"{{}} would not be created: {why}.", name)
    bypassing = _bypassing(simulation, expanded)
    lost = {pod: node for pod, node in bypassing.items() if simulation.cluster.node(node) is None}
    placed = {pod: node for pod, node in bypassing.items() if pod not in lost}
    placed |= {name: pod.node_name for name, pod in placer.placed.items()}
    pending = {pod: f'spec.nodeName: node "{node}" not found' for pod, node in lost.items()}
    by_node = dict(sorted(Counter(placed.values()).items()))
    zones = {name: zone_of(simulation.cluster.node(name)) for name in by_node}
    return Outcome(
        placed=placed,
        pending=pending
        | {
            name: message
            for name, (_, message) in placer.pending.items()
            if name not in placer.not_created
        },
        by_node=by_node,
        by_zone=dict(sorted(Counter(zones[node] for node in placed.values()).items())),
        zones=zones,
        removed_nodes=removed,
        moved_from=moved_from,
        preempted=placer.preempted,
        relaxed=placer.relaxed,
        new_nodes=placer.new_nodes,
        preference_cost=PreferenceCost(_nodes_in_use(simulation), unhindered) if strict else None,
        warnings=list(simulation.warnings),
        not_created=placer.not_created,
    )


def _remove_nodes(simulation: Inquiry, names: list[str]) -> tuple[dict[str, str], list[Pod]]:
    """Deletes nodes. Returns the node that each displaced pod was on, and the replacements."""
    leaving = [pod for name in names for pod in simulation.cluster.pods_on(name)]
    moved_from, displaced = {}, []
    for pod, replacement in zip(leaving, evict(simulation, leaving)):
        if is_replaced(pod):
            moved_from[pod.full_name] = pod.node_name
            displaced.append(replacement)
            if simulation.successors.pinned_to(pod) == pod.node_name:
                simulation.refused[pod.uid] = f"its template has the nodeName {pod.node_name}"
    for name in names:
        simulation.put(kinds.NODE, name, None)
    if unowned := [pod.full_name for pod in displaced if not pod.spec.controller]:
        simulation.warn(
            f"No controller would recreate {listed(unowned)}. The answer assumes you do."
        )
    return moved_from, displaced


def _bypassing(simulation: Inquiry, expanded: ObjectSet) -> dict[str, str]:
    """The new replicas whose template names their node."""
    bound = {
        pod.full_name: pod.node_name
        for pod in expanded.of(kinds.POD)
        if pod.node_name and not expanded.given("Pod", pod.namespace, pod.name)
        if (now := simulation.cluster.pods.get(pod.uid)) and now.node_name == pod.node_name
    }
    if bound:
        simulation.warn(f"nodeName bypasses every rule for {listed(bound)}.")
    return bound


def _nodes_in_use(simulation: Inquiry) -> int:
    cluster = simulation.cluster
    return sum(
        not all(map(stays_with_its_node, cluster.pods_on(name))) for name in cluster.nodes.row_of
    )
