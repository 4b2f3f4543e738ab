"""Looks for a state near a binding that the other scheduler may have decided on.

Its binds land later than its decisions, and not always in their order. Its watches and ours also
show changes to different kinds in different orders.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.sim.simulation import Simulation

_MOST_UNDONE, _MOST_REORDERED, _MOST_FORESEEN = 32, 16, 4


class Event(NamedTuple):
    time: float
    kind: Kind[Any]
    key: str
    record: Any
    arrived: float | None = None
    """For a pod that has just been bound, when it was first seen pending."""
    early: bool = False
    """A binding that stands before the changes to its pod's claims, which it caused."""


def raced(
    simulation: Simulation,
    binding: Event,
    past: Sequence[Event],
    coming: Sequence[Event],
    agrees: Callable[[], bool],
) -> bool:
    """`past` has the records that recent changes replaced, the latest first."""
    arrived = binding.arrived or 0
    before, after = ([e for e in each if e.arrived is not None] for each in (past, coming))
    unseen = [each for each in past if each.arrived is None][:_MOST_UNDONE]
    others = (e for e in coming if e.kind is not kinds.POD and not _results_from(binding, e))
    foreseen = list(islice(others, _MOST_FORESEEN))
    in_queue_order = [e for e in before if (e.arrived or 0) > arrived]
    in_queue_order += (e for e in after if (e.arrived or 0) < arrived)

    def agrees_along(base: Iterable[Event], steps: Iterable[Event]) -> bool:
        with simulation.trial():
            for each in base:
                simulation.put(each.kind, each.key, each.record)
            for each in steps:
                if agrees():
                    return True
                simulation.put(each.kind, each.key, each.record)
            return agrees()

    bases = [in_queue_order, []] if in_queue_order else [[]]
    return any(
        agrees_along([*base, *foreseen[:count]], unseen)
        for count in range(len(foreseen) + 1)
        for base in bases
    ) or any(agrees_along((), islice(each, _MOST_REORDERED)) for each in (before, after))


def _results_from(binding: Event, change: Event) -> bool:
    if not (binding.early and change.record):
        return False
    if change.kind is kinds.RESOURCE_CLAIM:
        return bool(change.record.is_reserved_for(binding.key))
    claim = change.record.claim if change.kind is kinds.VOLUME else change.key
    is_storage = change.kind in (kinds.CLAIM, kinds.VOLUME)
    return is_storage and any(use.key == claim for use in binding.record.claims)
