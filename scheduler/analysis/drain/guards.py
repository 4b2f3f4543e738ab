"""What blocks a drain even if every pod fits elsewhere: budgets, annotations and pool sizes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler.analysis import phrases
from scheduler.analysis.drain.annotations import SAFE_TO_EVICT, Annotations
from scheduler.analysis.drain.budgets import Budgets
from scheduler.analysis.inquiry import Inquiry
from scheduler.errors import InputError
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.wording import counted
from scheduler.sim.controllers.replacement import stays_with_its_node
from scheduler.sim.objects import ObjectSet

_POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "pool",
)


@dataclass(frozen=True)
class Blocker:
    pod: str | None
    """The pod that blocks the drain, or None if the node itself does."""
    reason: str


@dataclass(frozen=True)
class DrainOptions:
    force: bool = False
    """Allows evicting pods that no controller owns, as `kubectl drain --force` does."""
    pool_label: str | None = None
    min_sizes: Mapping[str | None, int] = field(default_factory=dict)
    """The fewest nodes that each pool must keep. The key None is for all other pools."""


class Guards:
    def __init__(self, objects: ObjectSet, simulation: Inquiry, options: DrainOptions) -> None:
        self._options = options
        self.budgets = Budgets(objects, simulation)
        self._annotations, self._successors = (
            Annotations(objects, simulation),
            simulation.successors,
        )
        nodes = simulation.cluster.nodes.records
        self._sizes = Counter(self._pool_of(node) for node in nodes if not node.cordoned)
        keys = sorted({key for node in nodes for key in node.labels})
        if (label := options.pool_label) and label not in keys:
            raise InputError(
                f"--pool-label: no node has the label {label}{phrases.hint(label, keys)}"
            )
        pools = sorted(set(map(self._pool_of, nodes)))
        for pool in options.min_sizes:
            if pool is not None and pool not in pools:
                raise InputError(
                    f"--min-pool-size: there is no pool {pool}{phrases.hint(pool, pools)}"
                )

    def blockers(self, node: Node, pods: Sequence[Pod]) -> list[Blocker]:
        return [
            *(Blocker(None, reason) for reason in self._of_node(node)),
            *(Blocker(pod.full_name, reason) for pod in pods for reason in self._of_pod(pod)),
        ]

    def note_removal(self, node: Node) -> None:
        self._sizes[self._pool_of(node)] -= not node.cordoned

    def _of_node(self, node: Node) -> Iterator[str]:
        yield from self._annotations.holding_node(node.name, node.annotations)
        pool, sizes = self._pool_of(node), self._options.min_sizes
        least = sizes.get(pool, sizes.get(None, 0))
        if (left := self._sizes[pool] - (not node.cordoned)) < least:
            which = f"pool {pool}" if pool else "its pool"
            nodes = counted(left, "schedulable node")
            yield f"{which} would be left with {nodes}, below its minimum size of {least}"

    def _of_pod(self, pod: Pod) -> Iterator[str]:
        if pod.terminating:
            return
        yield from self._annotations.holding_pod(pod)
        if stays_with_its_node(pod):
            return
        self._annotations.note_autoscalers_defaults(
            pod, has_budget=bool(self.budgets.covering(pod))
        )
        expendable = self._options.force or pod.annotations.get(SAFE_TO_EVICT) == "true"
        if pod.spec.controller is None and not expendable:
            yield "it is unowned: no controller would recreate it"
        if self._successors.pinned_to(pod) == pod.node_name:
            yield "its controller's template sets nodeName, so its replacement would come back"
        if refusal := self.budgets.refusal(pod):
            yield refusal

    def _pool_of(self, node: Node) -> str:
        """The node's pool by its pool label. The nodes without one form the pool named ""."""
        keys = (self._options.pool_label,) if self._options.pool_label else _POOL_LABELS
        return next((node.labels[key] for key in keys if key in node.labels), "")
