"""What the API server would reject."""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import structs

from scheduler.analysis.lint.findings import Note
from scheduler.errors import InputError
from scheduler.loader.entries import Entry, Object
from scheduler.loader.validation.checking import compare, unknown_field_faults
from scheduler.loader.validation.objects import other_faults, placement_faults
from scheduler.sim.admission.defaults import Admission, apply_defaults


def validate(entry: Entry) -> tuple[Entry, list[Note]]:
    """Returns the entry without its mistyped values, for the other rules, and its faults."""
    with entry.blamed():
        comparison = compare(entry)
        data = comparison.data
        notes = list(_notes("invalid-field", comparison.faults))
        # An object from a newer cluster has fields that 1.34 lacks.
        unknown = unknown_field_faults(comparison, only_near_misses=entry.stored)
        notes += _notes("unknown-field", unknown)
        mistyped = list(notes)
        faults = chain(placement_faults(data, stored=entry.stored, strict=True), other_faults(data))
        by_path = {note.path: note for note in list(_notes("invalid-field", faults))[::-1]}
    # A mistyped value was left out, and must not be reported again as missing.
    notes += (each for each in by_path.values() if not any(within(each, m) for m in mistyped))
    return structs.replace(entry, data=data) if comparison.faults else entry, notes


def missing_classes(spec: Object, path: str, admission: Admission) -> Iterator[Note]:
    for field in ("priorityClassName", "runtimeClassName"):
        if spec.get(field):
            pod = {"kind": "Pod", "metadata": {"namespace": ""}, "spec": {field: spec[field]}}
            try:
                apply_defaults(pod, admission)
            except InputError as error:
                yield Note("missing-class", True, f"{path}.{field}", str(error).partition(": ")[2])


def within(note: Note, outer: Note) -> bool:
    return note.path.startswith(outer.path) and note.path[len(outer.path) :][:1] in ".["


def _notes(rule: str, faults: Iterable[str]) -> Iterator[Note]:
    for fault in faults:
        path, _, message = fault.partition(": ")
        yield Note(rule, True, path, message)
