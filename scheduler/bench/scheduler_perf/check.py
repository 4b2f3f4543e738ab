"""The independent check, for a cluster whose pods and nodes come and go."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from scheduler.bench.scheduler_perf.history import NEVER, Life
from scheduler.bench.verify import Object, Placements


def violations(
    pods: Iterable[Life], nodes_and_namespaces: Iterable[Object], node_since: Mapping[str, float]
) -> list[str]:
    """What is wrong with any placement that the scheduler made, of a deleted pod too."""
    return list(_Timeline(pods, nodes_and_namespaces, node_since).violations())


class _Timeline(Placements):
    """Holds every pod that was ever bound, and asks when each was there.

    Pods are not bound in the order in which they were decided on. So a rule that counts other pods
    is broken only if no order explains the placement.
    """

    def __init__(
        self, pods: Iterable[Life], others: Iterable[Object], node_since: Mapping[str, float]
    ) -> None:
        self._lives = {pod.metadata.uid: pod for pod in pods if pod.bound != NEVER}
        self._node_since = node_since
        self._objects = [life.as_object() for life in self._lives.values()]
        super().__init__([*others, *self._objects])

    def violations(self) -> Iterator[str]:
        used_nodes = set()
        for pod in filter(self._was_scheduled, self._objects):
            if (node := pod["spec"]["nodeName"]) in self.nodes:
                used_nodes.add(node)
                yield from (f"{self._life(pod).name}: {why}" for why in self.faults(pod))
            else:
                yield f"{self._life(pod).name}: is on no node that exists"
        for node in sorted(used_nodes):
            if any(self.node_faults(node, self.pods_on(node))):  # else they fit even all at once
                faults = (why for at in self._peaks(node) for why in self.node_faults(node, at))
                yield from (f"{node}: {why}" for why in dict.fromkeys(faults))

    def coexist(self, pod: Object, other: Object) -> bool:
        one, two = self._life(pod), self._life(other)
        return max(one.bound, two.bound) < min(one.removed, two.removed)

    def may_have_seen(self, pod: Object, other: Object) -> bool:
        own, its = self._life(pod), self._life(other)
        return its.created < own.bound and own.created < its.removed

    def must_have_seen(self, pod: Object, other: Object) -> bool:
        own, its = self._life(pod), self._life(other)
        alike = other["spec"].get("affinity") == pod["spec"]["affinity"]
        # Of two pods with one rule that waited together, whichever came second saw the first.
        earlier = its.bound < own.created or (alike and its.created < own.bound)
        return earlier and self.coexist(pod, other)

    def skews(
        self, constraint: Object, domains: Mapping[str, str | None], counted: Iterable[Object]
    ) -> dict[str | None, int]:
        """The least skews that the history allows. They are exact if nothing left meanwhile."""

        def is_subject(pod: Object) -> bool:
            return constraint in pod["spec"].get("topologySpreadConstraints", ())

        counted = list(counted)
        subjects = list(filter(is_subject, counted)) or filter(is_subject, self.pods)
        start = min(self._life(pod).created for pod in subjects)
        at_least: Counter[str | None] = Counter()
        at_most: Counter[str | None] = Counter()
        for pod in counted:
            life, domain = self._life(pod), domains[pod["spec"]["nodeName"]]
            at_most[domain] += start < life.terminating
            at_least[domain] += life.terminating == NEVER and (
                life.bound < start or is_subject(pod)
            )
        lasting = (domain for node, domain in domains.items() if self._node_since[node] < start)
        lowest = min((at_most[domain] for domain in lasting), default=len(counted))
        if len(set(domains.values())) < constraint.get("minDomains", 1):
            lowest = 0
        return {domain: at_least[domain] - lowest for domain in domains.values()}

    def _peaks(self, node: str) -> Iterator[list[Object]]:
        """The node's pods just after each binding that no other follows before a pod leaves."""
        pods = sorted(self.pods_on(node), key=lambda pod: self._life(pod).bound)
        present: list[Object] = []
        for pod in pods:
            staying = [each for each in present if self.coexist(pod, each)]
            if len(staying) < len(present):
                yield present
            present = [*staying, pod]
        yield present

    def _was_scheduled(self, pod: Object) -> bool:
        return self._life(pod).created < self._life(pod).bound

    def _life(self, pod: Object) -> Life:
        return self._lives[pod["metadata"]["uid"]]
