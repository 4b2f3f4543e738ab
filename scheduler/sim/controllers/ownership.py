"""Which of the given pods and ReplicaSets belong to which workload."""

from collections import defaultdict
from collections.abc import Iterable

from scheduler.loader.entries import Entry, Key
from scheduler.loader.templates import Workload
from scheduler.model.pod import Pod

TEMPLATE_HASH = "pod-template-hash"


class Ownership:
    def __init__(self, replica_sets: Iterable[Entry], pods: Iterable[Pod]) -> None:
        self.replica_sets: defaultdict[Key, list[Workload]] = defaultdict(list)
        """Each Deployment's ReplicaSets."""
        self.pods: defaultdict[Key, list[Pod]] = defaultdict(list)
        """By owner, the pods that count as replicas: neither finished nor terminating."""
        self.orphans: defaultdict[str, list[Pod]] = defaultdict(list)
        """By namespace."""
        self._deployments: dict[Key, Key] = {}
        for each in map(Workload, replica_sets):
            if owner := each.controller:
                key = self._deployments[each.entry.key] = owner[0], each.namespace, owner[1]
                self.replica_sets[key].append(each)
        for pod in pods:
            if not pod.finished and not pod.terminating:
                for key in self.owners_of(pod):
                    self.pods[key].append(pod)
                if pod.spec.controller is None:
                    self.orphans[pod.namespace].append(pod)

    def owners_of(self, pod: Pod) -> list[Key]:
        """A pod's controller and, for a ReplicaSet, the Deployment, in the input or not."""
        owner = pod.spec.controller
        if owner is None:
            return []
        key = owner.kind, pod.namespace, owner.name
        if key in self._deployments:
            return [key, self._deployments[key]]
        suffix = f"-{pod.labels.get(TEMPLATE_HASH)}"
        if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
            return [key, ("Deployment", pod.namespace, owner.name.removesuffix(suffix))]
        return [key]
