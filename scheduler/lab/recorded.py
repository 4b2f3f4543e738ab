"""A workload from a recording: pods come and go, and nodes change, when they did in the cluster."""

import math
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from msgspec import structs

from scheduler.errors import InputError
from scheduler.lab.scenario import Scenario, Timing
from scheduler.loader.formats.documents import read_text
from scheduler.loader.recording import Change, Recording, read_recording, whole_lines
from scheduler.model import kinds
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
    claims = {each.key for each in recording.start if each.kind is kinds.RESOURCE_CLAIM}
    changes: list[Change] = []
    for each in (*(e for e in recording.start if e.kind is kinds.POD), *recording.changes):
        if each.kind is kinds.POD and each.record is not None:
            if each.key not in running:
                _note_arrival(arrivals, each.time, each.record)
        elif each.kind is not kinds.RESOURCE_CLAIM or each.record is None:
            changes.append(each)
        elif each.key not in claims:  # later changes are the recorded scheduler's allocations
            claims.add(each.key)
            changes.append(each)
        if each.kind is kinds.RESOURCE_CLAIM and each.record is None:
            claims.discard(each.key)
    in_order = sorted(arrivals.values(), key=lambda each: each[0])
    return Scenario(
        cluster,
        [pod for _, pod in in_order],
        [Timing(time, math.inf) for time, _ in in_order],
        changes=changes,
        seconds=recording.seconds,
    )


def _note_arrival(arrivals: dict[str, tuple[float, Pod]], time: float, pod: Pod) -> None:
    """A pod that changes while it waits, as when its gates are lifted, arrives with that change."""
    earlier = arrivals.get(pod.uid)
    if earlier is None and pod.node_name:  # it bypassed scheduling
        pinned = structs.replace(pod.spec, named_nodes=frozenset([pod.node_name]))
        arrivals[pod.uid] = time, structs.replace(pod, node_name="", spec=pinned, start_time=None)
    elif not (pod.node_name or pod.terminating or (earlier and earlier[1].schedules_like(pod))):
        arrivals[pod.uid] = time, pod


def _shifted(pod: Pod, started: float) -> Pod:
    """The lab's clock starts at 0."""
    created, began = (None if t is None else t - started for t in (pod.created, pod.start_time))
    return structs.replace(pod, created=created, start_time=began)
