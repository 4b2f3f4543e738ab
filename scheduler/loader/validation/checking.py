"""Validates one object. Commands refuse the faults that affect placement; lint reports all."""

import json
from collections.abc import Iterator

from msgspec import Struct

from scheduler.loader.entries import Entry, Object
from scheduler.loader.formats.yaml_errors import TEMPLATE
from scheduler.loader.schema.input_kinds import ADMISSION_INPUTS, READ_KINDS, WORKLOAD_KINDS
from scheduler.loader.schema.kind_shapes import shape_of
from scheduler.loader.validation.objects import placement_faults
from scheduler.model import validation, wire
from scheduler.model.shapes import Comparison, UnknownField, closed_shape, paths_to
from scheduler.model.spelling import closest, meant_by
from scheduler.model.syntax import Faults, is_plain


class _Binding(Struct, rename="camel"):
    node_name: str = ""


class _Bound(Struct):
    spec: _Binding | None = None


def refuse_faults(entry: Entry) -> None:
    if entry.trusted and entry.kind not in (*WORKLOAD_KINDS, *ADMISSION_INPUTS):
        return  # making its record checks the types
    with entry.blamed():
        if entry.stored and entry.kind == "Pod" and _is_bound(entry):
            return
        comparison = compare(entry)
        validation.refuse(comparison.faults)
        if entry.trusted:
            return
        # Callers in Python are held to less than files, which are meant for an API server.
        if strict := entry.place is not None:
            validation.refuse(unknown_field_faults(comparison, only_near_misses=True))
            validation.refuse(_stray_characters(comparison.data))
        else:
            validation.refuse(_respelt_fields(entry))
        validation.refuse(placement_faults(comparison.data, stored=entry.stored, strict=strict))


def compare(entry: Entry) -> Comparison:
    """Compares an object with its kind's shape. Unrendered templates and repeated keys raise."""
    comparison = Comparison(entry.body, shape_of(entry.kind))
    if entry.place and not entry.trusted:
        validation.refuse(f"{path}: {TEMPLATE}" for path in comparison.placeholders)
        if entry.place.is_json and not entry.stored:
            pairs = json.loads(bytes(entry.place.source), object_pairs_hook=tuple, parse_int=len)
            validation.refuse(_repeated_keys(pairs, ""))
    return comparison


def _repeated_keys(data: object, path: str) -> Faults:
    """Finds duplicate keys in JSON whose objects were decoded as tuples of pairs."""
    if isinstance(data, list):
        for i, item in enumerate(data):
            yield from _repeated_keys(item, f"{path}[{i}]")
    elif isinstance(data, tuple):
        seen = set()
        for key, value in data:
            here = f"{path}.{key}" if path else key
            if key in seen:
                yield f"{here}: appears twice"
            seen.add(key)
            yield from _repeated_keys(value, here)


def unknown_field_faults(comparison: Comparison, *, only_near_misses: bool) -> Faults:
    """`only_near_misses` lets a field that resembles no known one pass: it may be a newer one."""
    for field in comparison.unknown:
        if advice := next(_advice(field), ""):
            yield f"{field.path}: unknown field; {advice}"
        elif not only_near_misses:
            nearest = closest(field.name, _known(field))
            yield f"{field.path}: unknown field" + (f"; did you mean {nearest}?" if nearest else "")


def _advice(field: UnknownField) -> Iterator[str]:
    name = field.name
    if meant := meant_by(name, _known(field)):
        yield f"did you mean {meant}?"
    for meant in (wire.REQUIRED, wire.PREFERRED):
        if meant in field.among.read and name.lower().startswith(meant[:6]):
            yield f"did you mean {meant}?"
    if below := sorted(paths_to(name, field.among, 4), key=len):
        yield f"it belongs further in, at {below[0][1:]}"
    if any(name in each.read for each in field.above[-2:]):
        yield "it belongs further out: check its indentation"
    if any(step in field.path for step in (".affinity.", ".topologySpread", ".tolerations[")):
        yield f"known: {', '.join(_known(field))}"


def _known(field: UnknownField) -> list[str]:
    return sorted((*field.among.read, *(field.among.unread or ())))


def _respelt_fields(entry: Entry) -> Faults:
    """The scheduler's own fields, written in another case, in snake_case or cut short."""
    for field in Comparison(entry.body, closed_shape(READ_KINDS[entry.kind].wire_type)).unknown:
        bare = field.name.replace("_", "").lower()
        for known in field.among.read:
            if known.lower() == bare or (
                bare.endswith("duringscheduling") and known.lower().startswith(bare)
            ):
                yield f"{field.path}: unknown field; did you mean {known}?"


def _stray_characters(data: Object) -> Faults:
    """Spaces and look-alike characters, with which a name or label silently fails to match."""
    metadata = data["metadata"]
    texts = {f"metadata.{field}": metadata.get(field, "") for field in ("name", "namespace")}
    texts["spec.nodeName"] = data.get("spec", {}).get("nodeName", "")
    texts |= {f"metadata.labels.{k}": f"{k}={v}" for k, v in metadata.get("labels", {}).items()}
    for path, text in texts.items():
        if not is_plain(text):
            yield f"{path}: {text!a} holds a space or a character that Kubernetes does not allow"


def _is_bound(entry: Entry) -> bool:
    spec = entry.view(_Bound).spec
    return bool(spec and spec.node_name)
