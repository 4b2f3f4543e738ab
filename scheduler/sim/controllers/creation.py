"""Takes new pods and claims through admission, in the order of the input."""

import logging
from collections import defaultdict
from collections.abc import Callable

from scheduler.loader.entries import Entry, Key
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.wording import listed
from scheduler.sim.admission.bounds import EXCEEDED, Bounds, Request
from scheduler.sim.admission.unchecked import unchecked_namespaces, unchecked_quotas
from scheduler.sim.controllers.claims import Added, ephemeral_claims
from scheduler.sim.controllers.replicas import Replica
from scheduler.sim.journal import Journal
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)


def admit_replica(
    bounds: Bounds, replica: Replica, warn: Callable[[str], None]
) -> tuple[str, list[Added]]:
    """Why the pod is refused, or "", and those of the objects that it needs which are created."""
    if not bounds.apply_to(replica.pod.namespace):
        return "", replica.needed
    ephemeral = {use.name for use in replica.pod.claims if use.ephemeral}
    claims, refusal = {each.entry.key: each for each in replica.claim_requests}, ""
    # A StatefulSet creates its claims before the pod. An ephemeral claim comes after it.
    for key, request in list(claims.items()):
        if request.entry.name not in ephemeral:
            if fault := bounds.admit(request):
                refusal = refusal or f"its claim {request.entry.name} is refused: {fault}"
            else:
                del claims[key]
    refusal = refusal or bounds.admit(replica.request)
    for key, request in [] if refusal else list(claims.items()):
        if fault := bounds.admit(request):
            warn(f"Ephemeral claims of {replica.workload.entry.title} are refused: {fault}")
        else:
            del claims[key]
    return refusal, [each for each in replica.needed if each[0].key not in claims]


class Creation:
    """Starts with the pods and claims that are written in files."""

    def __init__(self, objects: ObjectSet) -> None:
        self._objects, self._bounds = objects, objects.bounds.recorded_in(Journal())
        self._added: list[Added] = []
        self._removed: list[Key] = []
        self._refused: dict[str, str] = {}
        self._warnings: dict[str, None] = {}
        self._applicants: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By namespace, the workloads and bare pods that have asked for new pods."""
        self._short_of_quota: set[str] = set()
        for entry in objects.entries(kinds.CLAIM.name):
            if not objects.exists(entry) and not self._admit_claim(entry):
                self._removed.append(entry.key)
        for entry in objects.entries("Pod"):
            if not entry.stored:
                self._add_bare_pod(entry, objects.record(entry))

    def add(self, replica: Replica) -> None:
        refusal, needed = admit_replica(self._bounds, replica, self._warnings.setdefault)
        self._added += (*needed, (replica.entry, replica.pod))
        self._note(replica.pod, replica.workload.entry, refusal)

    def result(self) -> ObjectSet:
        expanded = self._objects.extended(self._added, self._removed)
        expanded.refused, expanded.bounds = self._refused, self._bounds
        for namespace in sorted(self._short_of_quota):
            if len(names := self._applicants[namespace]) > 1:
                logger.warning(
                    "%s compete for the quota of %s. They get it here in the order of the input; "
                    "in a cluster they race.",
                    *(listed(names), namespace),
                )
        namespaces = unchecked_namespaces(expanded, self._applicants)
        for warning in (*self._warnings, *unchecked_quotas(expanded), *namespaces):
            logger.warning("%s", warning)
        return expanded

    def _add_bare_pod(self, entry: Entry, pod: Pod) -> None:
        if not self._objects.exists(entry):
            self._note(pod, entry, self._bounds.admit(Request(entry)))
        if pod.uid not in self._refused and any(use.ephemeral for use in pod.claims):
            for claim in ephemeral_claims(pod.namespace, pod.name, pod.uid, entry.body["spec"]):
                if not self._objects.entry(*claim.key) and self._admit_claim(claim):
                    self._added.append((claim, self._objects.read(claim)))

    def _admit_claim(self, claim: Entry) -> bool:
        if fault := self._bounds.admit(Request(claim)):
            self._warnings[f"{claim.title} is refused: {fault}"] = None
        return not fault

    def _note(self, pod: Pod, source: Entry, refusal: str) -> None:
        self._applicants[pod.namespace][source.title] = None
        if refusal:
            self._refused[pod.uid] = refusal
            if EXCEEDED in refusal:
                self._short_of_quota.add(pod.namespace)
