"""What stays of a cluster's object when a file with one of the same name is applied."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from scheduler.errors import InputError
from scheduler.loader.autoscalers import SCALED_KINDS, autoscalers_among, with_replicas
from scheduler.loader.entries import Entry, Key
from scheduler.loader.templates import Workload, mapping_at
from scheduler.model import kinds


def applied(entries: Sequence[Entry]) -> list[Entry]:
    """Objects from files replace those of a cluster or snapshot, as far as `kubectl apply` does."""
    written = {each.key for each in entries if not each.trusted}
    existing = {each.key: each for each in entries if each.trusted and each.key in written}
    if not existing:
        return list(entries)
    kept = [each for each in entries if not (each.trusted and each.key in existing)]
    return list(applied_over(kept, existing, kept))


def applied_over(
    entries: Iterable[Entry], existing: dict[Key, Entry], others: Iterable[Entry]
) -> Iterable[Entry]:
    """`others` are searched for autoscalers."""
    autoscaled = autoscalers_among(others)
    for entry in entries:
        result = entry
        if old := existing.get(entry.key):
            with suppress(InputError):  # validation words the fault
                result = _merged(entry, old, entry.key in autoscaled)
        yield result


def _merged(new: Entry, old: Entry, is_autoscaled: bool) -> Entry:
    spec = mapping_at(new.body, "spec")
    if new.kind in SCALED_KINDS:
        # An autoscaler soon undoes a count in the file, unless that turns it off.
        overruled = is_autoscaled and type(spec.get("replicas")) is int and spec["replicas"] > 0
        running = Workload(old).replicas
        if "replicas" not in spec or (overruled and running):
            return with_replicas(new, running)
    if new.kind == kinds.CLAIM.name and not new.stored and "volumeName" not in spec:
        return old  # it keeps its volume
    return new
