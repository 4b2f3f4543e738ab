"""A workload from a recording: pods come and go, and nodes change, when they did in the cluster."""

import math
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

from msgspec import structs

from scheduler.errors import InputError
from scheduler.lab.scenario import Scenario, Timing
from scheduler.loader.formats.documents import read_text
from scheduler.loader.recording import Change, Recording, read_recording, whole_lines
from scheduler.model import kinds, wire
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.model.release import Release


@dataclass(frozen=True)
class Recorded:
    title: str
    text: bytes
    release: Release | None

    @classmethod
    def read(cls, path: str | Path) -> "Recorded":
        text = whole_lines(str(path), read_text(Path(path)))
        recording = read_recording(str(path), text)
        scenario = _scenario_of(recording)
        if not scenario.nodes or not scenario.pods:
            raise InputError(f"{path}: has no {'pod that arrives' if scenario.nodes else 'Node'}")
        return cls(str(path), text, recording.release)

    def describe(self) -> str:
        return f"The recording {self.title}"

    def contents(self) -> object:
        return blake2b(self.text).hexdigest()

    def scenario(self, seed: int, percent: float) -> Scenario:
        return _scenario_of(read_recording(self.title, self.text))


def _scenario_of(recording: Recording) -> Scenario:
    running = {
        e.key: e.record for e in recording.start if e.kind is kinds.POD and e.record.node_name
    }
    cluster = [(each.kind, each.record) for each in recording.start if each.kind is not kinds.POD]
    cluster += ((kinds.POD, _shifted(pod, recording.started)) for pod in running.values())
    arrivals: dict[str, tuple[float, Pod]] = {}
    choices, changes = _Choices(recording.start), list[Change]()
    for each in (*(e for e in recording.start if e.kind is kinds.POD), *recording.changes):
        if each.kind is kinds.POD and each.record is not None:
            if each.key not in running:
                _note_arrival(arrivals, each.time, each.record)
        elif not choices.include(each):
            changes.append(each)
    in_order = sorted(arrivals.values(), key=lambda each: each[0])
    return Scenario(
        cluster,
        [pod for _, pod in in_order],
        [Timing(time, math.inf) for time, _ in in_order],
        changes=changes,
        seconds=recording.seconds,
    )


class _Choices:
    """Tells apart what the recorded scheduler's choice of a node did to claims and volumes."""

    def __init__(self, start: list[Change]) -> None:
        classes = (each.record for each in start if each.kind is kinds.STORAGE_CLASS)
        self._waiting_classes = {each.key for each in classes if each.waits_for_pod}
        self._open: set[tuple[Kind[Any], str]] = set()
        """The claims for which the policy chooses."""
        self._volumes: set[str] = set()
        for each in start:
            if each.kind in (kinds.CLAIM, kinds.RESOURCE_CLAIM):
                self.include(each)

    def include(self, change: Change) -> bool:
        _, kind, key, record = change
        if record is None:
            self._open.discard((kind, key))
        elif (kind, key) in self._open:
            return True
        elif kind is kinds.STORAGE_CLASS and record.waits_for_pod:
            self._waiting_classes.add(key)
        elif kind is kinds.CLAIM:
            if not record.volume and record.storage_class in self._waiting_classes:
                self._open.add((kind, key))
        elif kind is kinds.RESOURCE_CLAIM:
            self._open.add((kind, key))
            return bool(record.for_extended_resources)
        elif kind is kinds.VOLUME and (kinds.CLAIM, record.claim) in self._open:
            self._volumes.add(key)
            return True
        return kind is kinds.ATTACHMENT and record is not None and record.volume in self._volumes


def _note_arrival(arrivals: dict[str, tuple[float, Pod]], time: float, pod: Pod) -> None:
    """A pod that changes while it waits, as when its gates are lifted, arrives with that change."""
    earlier = arrivals.get(pod.uid)
    if earlier is None and pod.node_name:  # it bypassed scheduling
        nodes, every_taint = frozenset([pod.node_name]), wire.Toleration(operator="Exists")
        pinned = structs.replace(pod.spec, named_nodes=nodes, tolerations=(every_taint,))
        arrivals[pod.uid] = time, structs.replace(pod, node_name="", spec=pinned, start_time=None)
    elif not (pod.node_name or pod.terminating or (earlier and earlier[1].schedules_like(pod))):
        arrivals[pod.uid] = time, pod


def _shifted(pod: Pod, started: float) -> Pod:
    """The lab's clock starts at 0."""
    created, began = (None if t is None else t - started for t in (pod.created, pod.start_time))
    return structs.replace(pod, created=created, start_time=began)
