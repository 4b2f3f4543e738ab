"""Follows each pod of a run from its arrival to its end."""

from collections import defaultdict

from scheduler.lab.occupancy import Occupancy
from scheduler.lab.records import Origin, PodRecord
from scheduler.lab.scenario import Scenario
from scheduler.lab.sizes import size_class
from scheduler.model.gangs import Gang
from scheduler.model.pod import Pod


class Ledger:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.occupancy = Occupancy(scenario)
        self.records: list[PodRecord] = []
        """In the order of arrival."""
        self.lives: dict[str, list[PodRecord]] = defaultdict(list)
        """By UID, a pod's record and those of its replacements."""
        self.gangs: dict[Gang, list[PodRecord]] = defaultdict(list)
        """Each gang's members that arrived, without replacements."""
        self.pending: dict[str, PodRecord] = {}
        self.running: dict[str, tuple[Pod, PodRecord]] = {}
        self.unplaced = 0
        """The pods that have given up."""
        self._waited = self._pending_since = 0.0
        """The waits that have ended, and the sum of the pending pods' arrival times."""

    def arrive(self, pod: Pod, origin: Origin, now: float) -> PodRecord:
        scenario = self._scenario
        requests = dict.fromkeys(scenario.resources.values(), 0) | dict(pod.requests)
        size = size_class(scenario, pod)
        record = self.pending[pod.uid] = PodRecord(
            pod.name, pod.namespace, origin, size, pod.priority, requests, dict(pod.labels), now
        )
        self.records.append(record)
        self.lives[pod.uid].append(record)
        self._pending_since += now
        return record

    def start(self, pod: Pod, node: str, now: float) -> None:
        record = self._end_wait(pod.uid, now)
        record.outcome, record.start, record.node = "running", now, node
        self.running[pod.uid] = pod, record
        self.occupancy.count(pod, node, 1)

    def end(self, uid: str, now: float, *, evicted: bool = False) -> None:
        """A running pod ends, or a pending one gives up."""
        if uid in self.pending:
            self._end_wait(uid, now)
            self.unplaced += 1
        elif uid in self.running:
            pod, record = self.running.pop(uid)
            record.outcome, record.end = "evicted" if evicted else "finished", now
            self.occupancy.count(pod, record.node or "", -1)

    def close(self, now: float) -> None:
        """The run is over, and the pods that are still pending stay so."""
        for uid in list(self.pending):
            self.end(uid, now)

    def waited(self, now: float) -> float:
        """The seconds that all pods have waited so far."""
        return self._waited + len(self.pending) * now - self._pending_since

    def _end_wait(self, uid: str, now: float) -> PodRecord:
        record = self.pending.pop(uid)
        record.wait = now - record.arrival
        self._waited += record.wait
        self._pending_since -= record.arrival
        return record
