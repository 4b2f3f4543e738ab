"""The existing pods' affinity and anti-affinity terms, and the nodes that those pods are on."""

from collections.abc import Callable

from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.tally import Tallies, Tally
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.selectors import Labels


class CarriedTerms:
    """For each distinct term, how many pods on each node have it. A term goes with its last pod."""

    def __init__(self, namespace_labels: Callable[[str], Labels]) -> None:
        self._namespace_labels = namespace_labels
        self.tallies: Tallies[AffinityTerm] = Tallies()
        self._index: SelectorIndex[AffinityTerm] = SelectorIndex()

    def add(self, term: AffinityTerm, row: int, sign: int) -> None:
        before = len(self.tallies)
        self.tallies.add(term, row, sign)
        if len(self.tallies) > before:
            self._index.add(term, term.incoming_pods)
        elif len(self.tallies) < before:
            self._index.remove(term)

    def acting_on(self, pod: Pod) -> list[tuple[AffinityTerm, Tally]]:
        if not (candidates := self._index.candidates(pod.labels, pod.namespace)):
            return []
        namespace_labels = self._namespace_labels(pod.namespace)
        return [
            (term, self.tallies[term])
            for term in candidates
            if term.incoming_pods.matches(pod.labels, pod.namespace, namespace_labels)
        ]
