"""Which nodes could be drained: each on its own, and one after another."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from scheduler.analysis import node_choice
from scheduler.analysis.drain.floor import Floor, anti_affinity_floor
from scheduler.analysis.drain.gangs import gangs_at_stake
from scheduler.analysis.drain.guards import Blocker, DrainOptions, Guards
from scheduler.analysis.drain.moving import Mover, Moves
from scheduler.analysis.inquiry import Inquiry
from scheduler.analysis.placing import Placer, Progress, in_turn, quietly
from scheduler.framework.config import Config
from scheduler.model import kinds
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.wording import listed
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.controllers.replacement import is_replaced
from scheduler.sim.objects import ObjectSet

_ORDER_MATTERS = "Its pods fit only in some orders, so a real drain may leave one Pending."


@dataclass(frozen=True)
class Verdict:
    drainable: bool
    blockers: list[Blocker]
    pods: int
    """How many would have to move."""
    moves: dict[str, str] | None
    """Where they would go. Only for a node that was named."""
    notes: list[str]


@dataclass(frozen=True)
class Removal:
    node: str
    moves: dict[str, str]


@dataclass(frozen=True)
class Plan:
    order: list[Removal]
    kept: dict[str, list[Blocker]]
    """The candidates that could not follow, and why."""
    nodes_left: int
    floor: Floor


@dataclass(frozen=True)
class DrainReport:
    nodes: dict[str, Verdict]
    plan: Plan | None
    warnings: list[str]

    def holds_a_named_node(self) -> bool:
        """Whether a named node cannot be drained: on its own, or with a plan after the others."""
        named = (name for name, verdict in self.nodes.items() if verdict.moves is not None)
        if self.plan:
            return not self.plan.kept.keys().isdisjoint(named)
        return not all(self.nodes[name].drainable for name in named)


def drain_check(
    objects: ObjectSet,
    config: Config,
    names: Sequence[str] = (),
    *,
    selector: str | None = None,
    options: DrainOptions | None = None,
    plan: bool = False,
    progress: Progress = quietly,
) -> DrainReport:
    """Judges each node, after placing the replicas that workloads lack. Unbound Pods stay so."""
    expanded = expand(objects)
    simulation = Inquiry.about(expanded, config)
    table = simulation.cluster.nodes
    named = dict.fromkeys(node_choice.named(name, table) for name in names)
    selected = node_choice.selected(selector, table) if selector is not None else []
    candidates = list(dict.fromkeys([*named, *selected])) or sorted(table.row_of)
    if not candidates:
        simulation.warn("There are no nodes among the objects.")
    given = (e for e in objects.entries("Pod") if not e.stored and not e.trusted)
    if unbound := [each.name for each in given if not objects.record(each).node_name]:
        simulation.warn(f"Without a nodeName, these hold no node: {listed(unbound)}.")
    minted = (p for p in simulation.unbound if not objects.entry("Pod", p.namespace, p.name))
    if pending := Placer(simulation, preempt=True).settle(in_turn(minted), progress).pending:
        simulation.warn(f"Pending before any drain: {listed(pending)}.")
    drains = _Drains(simulation, Guards(expanded, simulation, options or DrainOptions()))
    verdicts = {}
    for done, name in enumerate(candidates):
        progress(done, len(candidates))
        verdicts[name] = drains.alone(name, every_move=name in named)
    in_order = drains.one_after_another(candidates, progress) if plan else None
    return DrainReport(verdicts, in_order, list(simulation.warnings))


class _Drains:
    def __init__(self, simulation: Inquiry, guards: Guards) -> None:
        self._simulation, self._guards, self._mover = simulation, guards, Mover(simulation)

    def alone(self, name: str, *, every_move: bool) -> Verdict:
        node, pods = self._node(name)
        moves = self._mover.check(node, pods, every_move=every_move)
        blockers = self._guards.blockers(node, pods) + _homeless(moves)
        moving = list(filter(is_replaced, pods))
        notes = [] if blockers else self._guards.budgets.delays(moving)
        if moves.needed_reordering and not blockers:
            notes.append(_ORDER_MATTERS)
        notes += gangs_at_stake(moving, self._simulation.cluster)
        placed = moves.placed if every_move else None
        return Verdict(not blockers, blockers, len(moving), placed, notes)

    def one_after_another(self, candidates: Sequence[str], progress: Progress) -> Plan:
        """Drains and deletes the nodes in turn. One that is held is tried again later."""
        floor, order = anti_affinity_floor(self._simulation.cluster), list[Removal]()
        queue, kept = deque(sorted(candidates, key=self._load)), dict[str, list[Blocker]]()
        failed_in_a_row = 0
        while failed_in_a_row < len(queue):
            progress(len(order) + len(kept), len(candidates))
            node, pods = self._node(queue.popleft())
            blockers = self._guards.blockers(node, pods)
            moves = Moves() if blockers else self._mover.empty(node, pods)
            if blockers or moves.pending:
                kept[node.name] = blockers or _homeless(moves)
                queue.append(node.name)
                failed_in_a_row += 1
            else:
                kept.pop(node.name, None)
                order.append(Removal(node.name, moves.placed))
                self._delete(node)
                failed_in_a_row = 0
        return Plan(order, dict(sorted(kept.items())), len(self._simulation.cluster.nodes), floor)

    def _node(self, name: str) -> tuple[Node, list[Pod]]:
        cluster = self._simulation.cluster
        node = cluster.nodes.records[cluster.nodes.row_of[name]]
        return node, sorted(cluster.pods_on(name), key=lambda pod: pod.full_name)

    def _load(self, name: str) -> tuple[bool, float, int, str]:
        """The order of a plan: cordoned nodes first, and then the emptiest."""
        node, pods = self._node(name)
        moving = list(filter(is_replaced, pods))
        share = max(
            sum(pod.requests[resource] for pod in moving) / (node.allocatable.get(resource) or 1)
            for resource in ("cpu", "memory")
        )
        return not node.cordoned, share, len(moving), name

    def _delete(self, node: Node) -> None:
        for pod in list(self._simulation.cluster.pods_on(node.name)):
            self._simulation.put(kinds.POD, pod.uid, None)
        self._simulation.put(kinds.NODE, node.name, None)
        self._guards.note_removal(node)


def _homeless(moves: Moves) -> list[Blocker]:
    return [
        Blocker(name, f"its replacement is {why}")
        if name in moves.not_created
        else Blocker(name, f"it fits nowhere else: {why}")
        for name, why in moves.pending.items()
    ]
