"""gpu-cards: which card of a node a pod gets, and whether one has room."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scheduler import Change, Node, NodeArray, Nodes, Pod, Stateful, Unresolvable

GPU = "tessera.dev/gpu-milli"
MODEL = "tessera.dev/gpu-model"
CARDS = "tessera.dev/gpu-cards"
WHOLE = 1000
MAX_CARDS = 16

NO_CARD = "node(s) had too few GPU cards with room"
TOO_MANY_CARDS = Unresolvable(f"node(s) had more than {MAX_CARDS} GPU cards")
ODD_REQUEST = Unresolvable(f"node(s) could not split a {GPU} request over {WHOLE} into whole cards")

_CARD_STARTS = np.arange(MAX_CARDS) * WHOLE


def split(milli: int) -> tuple[int, int]:
    """A request as a number of cards, and the share of each."""
    return -(-milli // WHOLE), min(milli, WHOLE)


def naming(cards: list[int]) -> dict[str, str]:
    """The annotation that gives a pod these cards."""
    return {CARDS: ",".join(map(str, sorted(cards)))}


class GpuCards(
    Stateful,
    name="gpu-cards",
    local=True,
    retry_on=Change.POD_REMOVED | Change.POD_RESIZED | Change.NODE_ALLOCATABLE,
):
    """A request below 1,000 shares one card, the fullest that has room. Others take whole ones.

    Public: `GpuCards.of(nodes).free(nodes)`, the constants, `split`, `naming` and `models`.
    """

    RESOURCE, MODEL_LABEL, WHOLE, MAX_CARDS = GPU, MODEL, WHOLE, MAX_CARDS
    split, naming = staticmethod(split), staticmethod(naming)

    def __init__(self) -> None:
        self._used = NodeArray(MAX_CARDS)
        self._cards_of: dict[str, list[int]] = {}

    @staticmethod
    def models(pod: Pod) -> tuple[str, ...]:
        """The GPU models that a pod's node selector and required affinity list. Empty for any."""
        allowed: set[str] = set()
        for term in pod.spec.required_nodes.terms if pod.spec.required_nodes else ():
            rules = [each for each in term.requirements if each.key == MODEL]
            listed = [model for each in rules if each.operator == "In" for model in each.values]
            if not listed:
                return ()
            allowed.update(model for model in listed if all(each.accepts(model) for each in rules))
        return tuple(sorted(allowed))

    def free(self, nodes: Nodes | Node) -> NDArray[np.float64]:
        """The free milli of 16 cards, for each node. A card that a node lacks has 0."""
        present = np.asarray(nodes.allocatable[GPU])[..., None] - _CARD_STARTS >= WHOLE
        free: NDArray[np.float64] = np.maximum(WHOLE - self._used[nodes], 0) * present
        return free

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        count, share = split(pod.requests[GPU])
        if count * share != pod.requests[GPU]:
            yield ODD_REQUEST, np.ones(len(nodes), bool)
        elif count:
            yield TOO_MANY_CARDS, nodes.allocatable[GPU] > MAX_CARDS * WHOLE
            yield NO_CARD, (self.free(nodes) >= share).sum(axis=1) < count

    def annotate(self, pod: Pod, node: Node) -> dict[str, str] | None:
        return naming(self._fullest(pod, node)) if pod.requests[GPU] else None

    def reserve(self, pod: Pod, node: Node) -> None:
        if pod.requests[GPU]:
            # Another scheduler's pod names no card, so we assume the one that we would have chosen.
            cards = self._cards_of[pod.uid] = _recorded(pod) or self._fullest(pod, node)
            self._used[node][cards] += split(pod.requests[GPU])[1]

    def release(self, pod: Pod, node: Node) -> None:
        if pod.requests[GPU]:
            self._used[node][self._cards_of.pop(pod.uid)] -= split(pod.requests[GPU])[1]

    def _fullest(self, pod: Pod, node: Node) -> list[int]:
        count, share = split(pod.requests[GPU])
        free = self.free(node).tolist()
        # On an overcommitted node, the cards that lack the least come next.
        order = sorted(range(MAX_CARDS), key=lambda i: (free[i] < share, abs(free[i] - share)))
        return order[:count]


def _recorded(pod: Pod) -> list[int] | None:
    """None unless the annotation names as many cards as the pod needs."""
    named = set(pod.annotations.get(CARDS, "").split(","))
    cards = [card for card in range(MAX_CARDS) if str(card) in named]
    return cards if len(cards) == len(named) == split(pod.requests[GPU])[0] else None
