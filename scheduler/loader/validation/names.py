"""Validates an object's name, with the room that a controller needs to name what it creates."""

from scheduler.loader.entries import Object
from scheduler.loader.templates import mapping_at, template_path
from scheduler.model import syntax
from scheduler.model.syntax import Faults

_NAMED_BY_DNS_LABEL = ("Namespace", "Service", "StatefulSet")
_LONGEST_LABEL = 63
_HASH_OR_TIME = 11
"""A dash and ten characters."""
_MOST_ANNOTATION_BYTES = 256 * 2**10


def name_faults(item: Object) -> Faults:
    kind, metadata = item["kind"], item.get("metadata", {})
    name = metadata.get("name", "")
    if kind in _NAMED_BY_DNS_LABEL:
        yield from syntax.dns_label(name, "metadata.name")
    elif kind != "CSIDriver":
        yield from syntax.subdomain(name, "metadata.name")
    if kind == "Service" and name[:1].isdigit():
        yield f"metadata.name: {name!r} must start with a letter"
    longest, why = _longest_name(kind, item.get("spec", {}))
    if why and len(name) > longest:
        yield f"metadata.name: has {len(name)} characters, and at most {longest} fit in {why}"
    if "namespace" in metadata:
        yield from syntax.dns_label(metadata["namespace"], "metadata.namespace")
    for path in dict.fromkeys(("metadata", f"{template_path(kind)}.metadata".lstrip("."))):
        annotations = mapping_at(item, f"{path}.annotations")
        for key in annotations:
            yield from syntax.label_key(key.lower(), f"{path}.annotations.{key}")
        if sum(len(f"{k}{v}".encode()) for k, v in annotations.items()) > _MOST_ANNOTATION_BYTES:
            yield f"{path}.annotations: are over {_MOST_ANNOTATION_BYTES >> 10} KiB in all"


def _longest_name(kind: str, spec: Object) -> tuple[int, str]:
    """With what sets the limit, or "" if nothing does."""
    match kind:
        case "StatefulSet":
            return _LONGEST_LABEL - _HASH_OR_TIME, "its pods' label controller-revision-hash"
        case "CronJob":
            return _LONGEST_LABEL - _HASH_OR_TIME, "its Jobs' names"
        case "Job" if spec.get("completionMode") == "Indexed" and spec.get("completions"):
            return _LONGEST_LABEL - len(f"-{spec['completions'] - 1}"), "its pods' host names"
        case "Job" if not spec.get("manualSelector"):
            return _LONGEST_LABEL, "its pods' label job-name"
    return 0, ""
