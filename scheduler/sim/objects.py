"""Validates and defaults Kubernetes objects, and turns them into the engine's records."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec import structs

from scheduler.errors import InputError
from scheduler.loader.entries import Entry, Key, entries_of_dicts
from scheduler.loader.files import read_entries
from scheduler.loader.left_out import LeftOutAnnotations
from scheduler.loader.schema.input_kinds import ADMISSION_INPUTS, READ_KINDS, WORKLOAD_KINDS
from scheduler.loader.templates import Workload
from scheduler.loader.validation.checking import refuse_faults
from scheduler.model import kinds, wire
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.model.release import Release
from scheduler.model.strict import convert
from scheduler.sim.admission.bounds import Bounds
from scheduler.sim.admission.defaults import Admission, apply_defaults
from scheduler.sim.controllers.ownership import Ownership
from scheduler.sim.likeness import Likeness

Pair = tuple[Kind[Any], Any]
W = TypeVar("W", bound=wire.Object)


class ObjectSet:
    """Validated and defaulted objects. Kinds that scheduling does not read are passed over."""

    release: Release | None = None
    """The Kubernetes release of the cluster that the objects are in, if it is known."""
    ended: Sequence[Pod] = ()
    """The cluster's pods that are not among the objects, because a rollout ends them."""
    refused: Mapping[str, str] = {}
    """By UID, why admission refuses a new pod."""
    _added: Container[Key] = ()

    def __init__(
        self,
        objects: Iterable[Mapping[str, Any] | Entry],
        check: Callable[[Entry], None] = refuse_faults,
        assume_classes: bool = False,
    ) -> None:
        """With `assume_classes`, a pod may name a class that is not among the objects."""
        if not isinstance(objects, Iterable):
            raise InputError("the objects must be a list of dicts")
        self._suffixes, self._left_out = count(), LeftOutAnnotations()
        given = list(entries_of_dicts(objects, self._suffixes))
        consulted = [each for each in given if each.kind in ADMISSION_INPUTS]
        for entry in consulted:
            check(entry)
        self.admission = Admission([each.body for each in consulted], assume_classes)
        self._entries: dict[Key, Entry] = {}
        records: dict[Key, Any] = {}
        self._records = records
        replicas: dict[bytes | None, Pod] = {}
        record: Any
        for entry in given:
            key, likeness = entry.key, Likeness(entry)
            if likeness.key in replicas:
                record = likeness.copy_of(replicas[likeness.key])
            else:
                check(entry)
                record = self.read(entry) if entry.kind in kinds.BY_NAME else None
                # An ephemeral claim is named after its pod.
                if likeness.key and not any(claim.ephemeral for claim in record.claims):
                    replicas[likeness.key] = record
            earlier = self._entries.setdefault(key, entry)
            if earlier is not entry and (records.get(key) != record or _differ(earlier, entry)):
                also = f"; the other is at {earlier.where()}" if earlier.place else ""
                raise entry.error(f"appears twice, with different contents{also}")
            if record is not None:
                records[key] = record
        self._order = sorted(records)
        self.records: list[Pair] = [(kinds.BY_NAME[k[0]], records[k]) for k in self._order]
        """Each with its kind, in the order in which the API server would list them."""
        self._refuse_shared_uids()

    def of(self, kind: Kind[kinds.R]) -> list[kinds.R]:
        """The records of one kind."""
        return [record for each, record in self.records if each is kind]

    def entry(self, kind: str, namespace: str, name: str) -> Entry | None:
        """An object as it was given: `.body` is its plain dict, `.where()` its file and line."""
        return self._entries.get((kind, namespace, name))

    def given(self, kind: str, namespace: str, name: str) -> Entry | None:
        """As `entry`, but None for an object that a controller has added."""
        key = kind, namespace, name
        return None if key in self._added else self._entries.get(key)

    def exists(self, entry: Entry) -> bool:
        """Whether a given pod or claim is past admission: it is stored, or has a node or volume."""
        if entry.key in self._added:
            return False
        record = self.record(entry)
        return entry.stored or bool(record.node_name if entry.kind == "Pod" else record.volume)

    def record(self, entry: Entry) -> Any:
        """The record of one of this set's entries."""
        return self._records[entry.key]

    def entries(self, *kind_names: str) -> list[Entry]:
        """The objects of these kinds, in the order given."""
        return [each for each in self._entries.values() if each.kind in kind_names]

    @property
    def workloads(self) -> list[Workload]:
        """The workloads in the order given, without ReplicaSets whose Deployment is here too."""
        return [
            each
            for each in map(Workload, self.entries(*WORKLOAD_KINDS))
            if not (each.kind == "ReplicaSet" and (owner := each.controller))
            or not self.entry(owner[0], each.namespace, owner[1])
        ]

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self.entries("ReplicaSet"), self.of(kinds.POD))

    @cached_property
    def bounds(self) -> Bounds:
        """The LimitRanges and quotas. In an expanded set, the new pods count against them."""
        return Bounds(self)

    def read_pod(self, pod: Mapping[str, Any]) -> Pod:
        """The record of a pod outside this set, validated, and defaulted by this set's classes."""
        if not isinstance(pod, Mapping) or pod.get("kind", "Pod") != "Pod":
            raise InputError("the pod must be a Pod object, as a dict")
        (entry,) = entries_of_dicts([{**pod, "kind": "Pod", "apiVersion": "v1"}], self._suffixes)
        refuse_faults(entry)
        record: Pod = self.read(entry)
        return record

    def read(self, entry: Entry) -> Any:
        """The record of an entry that has been checked, defaulted by this set's classes."""
        with entry.blamed():
            return self.decode(entry)

    def decode(self, entry: Entry) -> Any:
        """As `read`, but errors start with the field's path."""
        record = READ_KINDS[entry.kind].read(self.admit(entry))
        if entry.from_snapshot and entry.kind in ("Node", "Pod"):
            return self._left_out.watch(record)
        return record

    def admit(self, entry: Entry) -> wire.Object:
        """The object as the API server would store it. Errors start with the field's path."""
        item = self._defaulted(entry, READ_KINDS[entry.kind].wire_type)
        given = item.metadata
        if given.uid and (given.name, given.namespace) == (entry.name, entry.namespace):
            return item
        metadata = structs.replace(
            given, name=entry.name, namespace=entry.namespace, uid=given.uid or entry.title
        )
        return structs.replace(item, metadata=metadata)

    def admitted(self, entry: Entry, fields: type[W]) -> W:
        """Some fields of the object as the API server would store it."""
        with entry.blamed():
            return self._defaulted(entry, fields)

    def _defaulted(self, entry: Entry, fields: type[W]) -> W:
        if entry.stored:
            return entry.view(fields)
        body = entry.body
        apply_defaults(body, self.admission)
        return convert(body, fields)

    def extended(self, added: Iterable[tuple[Entry, Any]], removed: Iterable[Key] = ()) -> Self:
        """A copy with these entries and their records. New ones come last in `records`."""
        result = copy(self)
        for cached in ("ownership", "bounds"):
            vars(result).pop(cached, None)
        result._entries = dict(self._entries)
        result._records = {key: self._records[key] for key in self._order}
        for entry, record in added:
            result._entries[entry.key], result._records[entry.key] = entry, record
        for key in removed:
            del result._entries[key]
            result._records.pop(key, None)
        result._added = {key for key in result._entries if not self.given(*key)}
        result._order = list(result._records)
        result.records = [(kinds.BY_NAME[key[0]], each) for key, each in result._records.items()]
        return result

    def amended(self, entries: Iterable[Entry]) -> Self:
        """A copy with only these entries. They may differ from its own in a workload's count."""
        kept = {each.key: each for each in entries}
        result = self.extended((), [key for key in self._entries if key not in kept])
        result._entries |= kept
        return result

    def _refuse_shared_uids(self) -> None:
        pods: dict[str, Pod] = {}
        for pod in self.of(kinds.POD):
            if (other := pods.setdefault(pod.uid, pod)) is not pod:
                entry = self._entries["Pod", pod.namespace, pod.name]
                raise entry.error(f"metadata.uid: {other.full_name} has it too")


def read_objects(
    paths: Sequence[str | Path], namespace: str = "default", *, assume_classes: bool = False
) -> ObjectSet:
    """Reads files, folders and `-`. `namespace` is the default namespace.

    Raises `InputError` with the file, line, object and field.
    """
    return ObjectSet(read_entries(paths, namespace), assume_classes=assume_classes)


def _differ(one: Entry, other: Entry) -> bool:
    """Whether two objects of one name differ in fields that their records do not hold."""
    if one.kind in WORKLOAD_KINDS:
        return one.body.get("spec") != other.body.get("spec")
    return one.kind not in kinds.BY_NAME and one.body != other.body
