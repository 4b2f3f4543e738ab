"""Whether a node's pods fit elsewhere together.

The node is cordoned and not removed, as under `kubectl drain`. That matters: a cordoned node still
counts as an empty domain to topology spread.
"""

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from scheduler.analysis.inquiry import Inquiry, extra_step, only_filters
from scheduler.analysis.placing import Placer, largest_first
from scheduler.engine.waiting import likeness
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Rejections
from scheduler.model import kinds
from scheduler.model.node import Node
from scheduler.model.node_rules import CORDON, NODE_NAME
from scheduler.model.pod import Pod
from scheduler.sim.controllers.replacement import evict, is_replaced, stays_with_its_node

_BEING_DRAINED = "node(s) were being drained"
_ORDERS_TRIED = 4
_ORDERS_TRIED_AMONG_MANY = 2
_MANY_NODES = 100


@dataclass(frozen=True)
class Moves:
    placed: dict[str, str] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    not_created: Container[str] = ()
    """Those of the pending pods that would not even exist."""
    needed_reordering: bool = False


class Mover:
    def __init__(self, simulation: Inquiry) -> None:
        self._simulation = simulation
        self._choices: dict[Hashable, int] = {}
        self._large = len(simulation.cluster.nodes) > _MANY_NODES

    def check(self, node: Node, pods: Sequence[Pod], *, every_move: bool) -> Moves:
        """Tries a drain and undoes it. Without `every_move`, pods sure to fit are not placed."""
        moving = self._successors(pods)
        ample = self._with_ample_room(moving)
        scarce = [pod for pod in moving if pod.uid not in ample]
        if not scarce and not every_move:
            return Moves()
        rest = [pod for pod in moving if pod.uid in ample]
        return self._search(node, scarce, rest, every_move=every_move, keep=False)

    def empty(self, node: Node, pods: Sequence[Pod]) -> Moves:
        """Drains the node for good if all its pods fit elsewhere, and else changes nothing."""
        self._choices.clear()
        moving = self._successors(pods)
        return self._search(node, moving, [], every_move=True, keep=True)

    def _successors(self, pods: Sequence[Pod]) -> list[Pod]:
        successors = list(map(self._simulation.successors.of, filter(is_replaced, pods)))
        for each in successors:
            self._simulation.warn(*each.caveat)
        return largest_first(each.pod for each in successors)

    def _search(
        self, node: Node, order: list[Pod], last: list[Pod], *, every_move: bool, keep: bool
    ) -> Moves:
        """Tries a few orders, each with the pods first that failed in the last."""
        tries: list[Moves] = []
        while len(tries) < (_ORDERS_TRIED_AMONG_MANY if self._large else _ORDERS_TRIED):
            with self._simulation.trial() as trial:
                tries.append(
                    moves := self._try(node, order, last, every_move, keep and self._large)
                )
                trial.keep = keep and not moves.pending
            if not moves.pending:
                return Moves(moves.placed, needed_reordering=len(tries) > 1)
            reordered = sorted(order, key=lambda pod: pod.full_name not in moves.pending)
            if reordered == order:
                break
            order = reordered
        return min(tries, key=lambda each: len(each.pending))

    def _try(
        self, node: Node, first: list[Pod], last: list[Pod], every_move: bool, hasty: bool
    ) -> Moves:
        """Cordons, evicts and places. If `hasty`, it ends at a pod that no later move helps."""

        def being_drained(pod: Pod, nodes: Nodes) -> Rejections:
            """Keeps even the pods that tolerate a cordon off the node."""
            code = nodes.cluster.nodes.label(NODE_NAME).code_of[node.name]
            yield _BEING_DRAINED, nodes.codes(NODE_NAME) == code

        simulation = self._simulation
        taints = node.taints if CORDON in node.taints else (*node.taints, CORDON)
        simulation.put(kinds.NODE, node.name, structs.replace(node, cordoned=True, taints=taints))
        leaving = [p for p in simulation.cluster.pods_on(node.name) if not stays_with_its_node(p)]
        replacements = {pod.uid: pod for pod in evict(simulation, leaving)}
        placer = Placer(simulation, filters=(extra_step("filter", "Drain", being_drained),))
        for batch in ([pod] for pod in first) if hasty else (first,):
            placer.settle(replacements[pod.uid] for pod in batch)
            homeless = (
                p for name, (p, _) in placer.pending.items() if name not in placer.not_created
            )
            if any(map(simulation.is_local, homeless)):
                break
        if last and (every_move or placer.pending):
            placer.settle(replacements[pod.uid] for pod in last)
        return Moves(
            {name: pod.node_name for name, pod in sorted(placer.placed.items())},
            {name: message for name, (_, message) in sorted(placer.pending.items())},
            placer.not_created,
        )

    def _with_ample_room(self, moving: Sequence[Pod]) -> set[str]:
        """The UIDs of pods that fit on more nodes than the other moving pods could fill."""
        simulation, enough = self._simulation, max(len(moving), _MANY_NODES)
        if len(simulation.cluster.nodes) <= enough:
            return set()
        far_reaching = {
            term.incoming_pods
            for pod in moving
            if simulation.reaches_past_its_node(pod)
            for term in pod.spec.affinity.required_anti
        }
        labels_of = simulation.cluster.objects.namespace_labels
        return {
            pod.uid
            for pod in moving
            if self._count_choices(pod) > enough
            and self._is_sure_to_be_created(pod)
            and not any(
                each.matches(pod.labels, pod.namespace, labels_of(pod.namespace))
                for each in far_reaching
            )
        }

    def _is_sure_to_be_created(self, pod: Pod) -> bool:
        simulation = self._simulation
        return not (
            simulation.successors.of(pod).refusal
            or (simulation.bounds and simulation.bounds.apply_to(pod.namespace))
            or simulation.ordered_sets.waits_for(pod)
        )

    def _count_choices(self, pod: Pod) -> int:
        """The nodes that would take it now, or 0 if other nodes' pods have a say in that."""
        simulation, key = self._simulation, likeness(pod)
        if key not in self._choices:
            self._choices[key] = 0
            if simulation.is_local(pod):
                decision = simulation.decide(pod, only_filters(simulation.profile_of(pod)))
                self._choices[key] = len(decision.feasible or ())
        return self._choices[key]
