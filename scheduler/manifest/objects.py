"""Kubernetes objects, given as plain dicts, to records."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from scheduler.errors import InputError
from scheduler.manifest.defaulting import CLASS_KINDS, Classes, Object, apply_defaults
from scheduler.model import kinds, validation
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.model.strict import convert, refuse_misspelt_fields, without_nulls


class ObjectSet:
    """Records in the order in which the API server would list them. Other kinds are passed over."""

    def __init__(self, objects: Iterable[Mapping[str, Any]]) -> None:
        if not isinstance(objects, Iterable):
            raise InputError("the objects must be a list of dicts")
        items = list(_flatten(objects))
        self._suffixes = count()
        self._classes: Classes = {
            (item["kind"], str(item["metadata"].get("name"))): item
            for item in items
            if item["kind"] in CLASS_KINDS
        }
        by_name: dict[tuple[str, str, str], tuple[Kind[Any], Any]] = {}
        for item in items:
            kind = kinds.BY_NAME.get(item["kind"])
            if kind is not None and _group(item, kind) == kind.api_version.rpartition("/")[0]:
                record = self._read(kind, item)
                name = (kind.name, item["metadata"].get("namespace", ""), item["metadata"]["name"])
                if name in by_name and by_name[name][1] != record:
                    raise InputError(f"{_describe(item)}: appears twice, with different contents")
                by_name[name] = kind, record
        self.records = [by_name[name] for name in sorted(by_name)]
        pods: dict[str, Pod] = {}
        for pod in (record for kind, record in self.records if kind is kinds.POD):
            if (other := pods.setdefault(pod.uid, pod)) is not pod:
                raise InputError(f"Pod {pod.full_name}: metadata.uid: {other.full_name} has it too")

    def read_pod(self, pod: Mapping[str, Any]) -> Pod:
        """One more pod, defaulted by this set's classes."""
        if not isinstance(pod, Mapping) or pod.get("kind", "Pod") != "Pod":
            raise InputError("the pod must be a Pod object, as a dict")
        return self._read(kinds.POD, next(_flatten([{**pod, "kind": "Pod"}])))

    def _read(self, kind: Kind[kinds.R], item: Object) -> kinds.R:
        metadata = item["metadata"]
        if not metadata.get("name") and metadata.get("generateName"):
            metadata["name"] = f"{metadata['generateName']}{next(self._suffixes):05}"
        if not metadata.get("name"):
            raise InputError(f"a {kind.name} has no metadata.name")
        if kind.namespaced:
            metadata["namespace"] = metadata.get("namespace") or "default"
        else:
            metadata.pop("namespace", None)
        metadata["uid"] = metadata.get("uid") or _describe(item)
        try:
            parsed = convert(item, kind.wire_type)
            # What the API server has stored has been defaulted and validated.
            if not parsed.metadata.resource_version:
                refuse_misspelt_fields(item, kind.wire_type)
                validation.refuse(validation.object_faults(parsed))
                _apply_defaults(item, self._classes)
                parsed = convert(item, kind.wire_type)
                validation.refuse(validation.object_faults(parsed))
            return kind.read(parsed)
        except InputError as error:
            raise InputError(f"{_describe(item)}: {error}") from None
        except OverflowError:
            raise InputError(
                f"{_describe(item)}: a number has more than 64 bits; quote it"
            ) from None


def _apply_defaults(item: Object, classes: Classes) -> None:
    try:
        apply_defaults(item, classes)
    except (AttributeError, TypeError) as error:
        raise InputError(f"limits, label keys or a class have the wrong type: {error}") from None


def _flatten(objects: Iterable[Any], implied_kind: str = "") -> Iterator[Object]:
    """Private copies of the objects, with lists opened."""
    for i, given in enumerate([objects] if isinstance(objects, Mapping) else objects):
        if given is None:
            continue
        if not isinstance(given, Mapping):
            raise InputError(f"object {i}: expected a mapping, got {type(given).__name__}")
        kind = given.get("kind") or implied_kind
        if not kind or not isinstance(kind, str):
            raise InputError(f"object {i}: kind: required")
        if kind.endswith("List") and isinstance(given.get("items"), list):
            yield from _flatten(given["items"], kind.removesuffix("List"))
            continue
        item = without_nulls({**given, "kind": kind})
        if not isinstance(item.setdefault("metadata", {}), dict):
            raise InputError(f"object {i} ({kind}): metadata: expected a mapping")
        yield item


def _group(item: Object, kind: Kind[Any]) -> str:
    return str(item.get("apiVersion", kind.api_version)).rpartition("/")[0]


def _describe(item: Object) -> str:
    metadata = item["metadata"]
    namespace = f"{metadata['namespace']}/" if "namespace" in metadata else ""
    return f"{item['kind']} {namespace}{metadata['name']}"
