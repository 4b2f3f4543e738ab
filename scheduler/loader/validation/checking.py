"""An object's faults. A question refuses those that leave its meaning unclear; lint reports all."""

import json
from collections.abc import Iterator

from msgspec import Struct

from scheduler.loader.entries import Entry, Object
from scheduler.loader.formats.yaml_errors import TEMPLATE
from scheduler.loader.schema.input_kinds import ADMISSION_INPUTS, READ_KINDS, WORKLOAD_KINDS
from scheduler.loader.schema.kind_shapes import shape_of
from scheduler.loader.schema.shapes import Comparison, UnknownField, paths_to
from scheduler.loader.templates import mapping_at, template_path
from scheduler.loader.validation import objects as api_rules
from scheduler.loader.validation.syntax import is_plain
from scheduler.model import validation, wire
from scheduler.model.spelling import closest, meant_by
from scheduler.model.strict import convert, refuse_misspelt_fields
from scheduler.model.validation import Faults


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
        if entry.place is None:
            refuse_misspelt_fields(entry.body, READ_KINDS[entry.kind].wire_type)
            validation.refuse(_engine_faults(entry, comparison.data))
        else:
            validation.refuse(unknown_field_faults(comparison, only_near_misses=True))
            validation.refuse(_stray_characters(comparison.data))
            validation.refuse(placement_faults(entry, comparison.data))


def compare(entry: Entry) -> Comparison:
    """Refuses what makes the file itself wrong, which even lint does not read past."""
    comparison = Comparison(entry.body, shape_of(entry.kind))
    if entry.place and not entry.trusted:
        validation.refuse(f"{path}: {TEMPLATE}" for path in comparison.placeholders)
        if entry.place.is_json and not entry.stored:
            pairs = json.loads(bytes(entry.place.source), object_pairs_hook=tuple, parse_int=len)
            validation.refuse(_repeated_keys(pairs, ""))
    return comparison


def _repeated_keys(data: object, path: str) -> Faults:
    """In JSON whose objects were read as tuples of pairs."""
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


def placement_faults(entry: Entry, data: Object) -> Faults:
    """What the API server would reject in the fields that say which pods go where."""
    version = READ_KINDS[entry.kind].api_version
    if data.get("apiVersion", version) != version:
        yield f"apiVersion: a {entry.kind} is in {version}, not {data['apiVersion']}"
    yield from _engine_faults(entry, data)
    yield from api_rules.placement_faults(data, entry.stored)


def unknown_field_faults(comparison: Comparison, *, only_near_misses: bool) -> Faults:
    """A name that resembles none may come from a newer Kubernetes."""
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


def _engine_faults(entry: Entry, data: Object) -> Faults:
    yield from validation.object_faults(convert(data, READ_KINDS[entry.kind].wire_type))
    if entry.kind in WORKLOAD_KINDS:
        path = template_path(entry.kind)
        template = convert(mapping_at(data, path), wire.Pod, path)
        yield from (f"{path}.{fault}" for fault in validation.object_faults(template))


def _stray_characters(data: Object) -> Faults:
    """A name or label with one looks like another, and silently fails to match it."""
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
