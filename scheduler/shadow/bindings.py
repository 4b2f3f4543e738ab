"""Puts the watches' changes in order for the judge, with each binding where it was decided.

A scheduler first prepares a pod's volumes and devices, and binds it when they are ready. Meanwhile
it counts the pod on its node. By the binding, the pod's claims allow no other node.
"""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import Any

from msgspec import structs

from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.shadow.races import Event

LONGEST_HOLD_SECONDS = 120.0


@dataclass
class _Place:
    event: Event
    held: bool = False
    """It is kept for a binding, and what follows it waits."""


@dataclass
class _Pending:
    pod: Pod
    since: float
    place: _Place | None = None


class Bindings:
    def __init__(self) -> None:
        self._places: deque[_Place] = deque()
        self._pending: dict[str, _Pending] = {}
        self._bound: set[str] = set()
        self._users: dict[str, set[str]] = {}
        """By volume claim, the pending pods that use it."""
        self._waiting_classes: set[str] = set()
        self._free_volumes: set[str] = set()
        self._claims_with_a_node: set[str] = set()

    def see(self, change: Event, *, current: bool) -> bool:
        """Without `current`, a watch is behind. Returns whether that has cost a binding."""
        if change.kind is kinds.POD:
            return self._see_pod(change, current)
        if change.kind is kinds.CLAIM and change.key in self._claims_with_a_node:
            self._see_provisioning(change)
        for uid, node in self._decided(change.kind, change.key, change.record):
            pending = self._pending.get(uid)
            if current and pending and not pending.place:
                assumed = Event(change.time, kinds.POD, uid, pending.pod.placed_on(node))
                pending.place = self._add(assumed, held=True)
        self._add(change)
        return False

    def take(self, until: float, most: int) -> list[Event]:
        """The events up to this time, as far as the first binding that is still expected."""
        due: list[Event] = []
        while self._places and len(due) < most:
            first = self._places[0]
            if first.event.time + first.held * LONGEST_HOLD_SECONDS > until:
                break
            first.held = False
            due.append(self._places.popleft().event)
        return due

    def peek(self, most: int) -> list[Event]:
        return [each.event for each in islice(self._places, most)]

    def _add(self, event: Event, *, held: bool = False) -> _Place:
        self._places.append(place := _Place(event, held))
        return place

    def _see_pod(self, change: Event, current: bool) -> bool:
        uid, pod, old = change.key, change.record, self._pending.get(change.key)
        place, lost = old.place if old else None, False
        waits = pod is not None and not pod.node_name
        if old and place and waits and pod.condition == old.pod.condition and not pod.terminating:
            return False  # a scheduler that gives the node up says so in the condition
        if old:
            self._forget(old.pod)
        if pod is None:
            self._bound.discard(uid)
        elif waits:
            self._pending[uid] = _Pending(pod, old.since if old else change.time)
            for use in pod.claims:
                self._users.setdefault(use.key, set()).add(uid)
        elif uid not in self._bound:
            self._bound.add(uid)
            lost = not current
            if old and current:
                binding = change._replace(record=_as_decided(pod, old.pod), arrived=old.since)
                if place and place.held:
                    place.event = binding._replace(time=place.event.time, early=True)
                else:
                    change = binding
        if place:
            place.held = False
        self._add(change)
        return lost

    def _see_provisioning(self, change: Event) -> None:
        """A provisioner that cannot serve the node takes it off the claim. The pod starts over."""
        claim = change.record
        if claim and (claim.selected_node or claim.volume):
            return
        for uid in self._users.get(change.key, ()):
            if place := (pending := self._pending[uid]).place:
                place.held, pending.place = False, None
                self._add(Event(change.time, kinds.POD, uid, pending.pod))

    def _forget(self, pod: Pod) -> None:
        del self._pending[pod.uid]
        for key in {use.key for use in pod.claims}:
            self._users[key].discard(pod.uid)
            if not self._users[key]:
                del self._users[key]

    def _decided(self, kind: Kind[Any], key: str, record: Any) -> list[tuple[str, str]]:
        """The pods that this change shows to have been given a node, and that node if it says."""
        if kind is kinds.RESOURCE_CLAIM and record:
            return [(each.uid, "") for each in record.reserved_for]
        if kind is kinds.CLAIM:
            had_one, node = key in self._claims_with_a_node, record and record.selected_node
            _note(self._claims_with_a_node, key, node)
            if node and not had_one:
                return self._only_user(key, node)
        elif kind is kinds.STORAGE_CLASS:
            _note(self._waiting_classes, key, record and record.waits_for_pod)
        elif kind is kinds.VOLUME:
            was_free = key in self._free_volumes
            _note(self._free_volumes, key, record and not record.claim)
            if was_free and record and record.storage_class in self._waiting_classes:
                return self._only_user(record.claim, "")
        return []

    def _only_user(self, claim: str, node: str) -> list[tuple[str, str]]:
        users = self._users.get(claim, ())
        return [(uid, node) for uid in users] if len(users) == 1 else []


def _as_decided(bound: Pod, pending: Pod) -> Pod:
    """Newer clusters clear a nomination as they bind. Only a failed attempt's limits the choice."""
    return structs.replace(
        bound, nominated_node=pending.nominated_node if pending.condition else ""
    )


def _note(keys: set[str], key: str, is_in: object) -> None:
    (keys.add if is_in else keys.discard)(key)
