"""Validates PersistentVolumeClaims and PersistentVolumes."""

from scheduler.loader.entries import Object
from scheduler.loader.templates import mapping_at
from scheduler.model import syntax, validation
from scheduler.model.quantity import parse_milli
from scheduler.model.syntax import Faults, each, one_of

_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")


def claim_faults(spec: Object, path: str) -> Faults:
    yield from _common_faults(spec, path, "resources.requests")
    yield from validation.selector_faults(spec, "selector", path, strict=True)


def volume_faults(spec: Object) -> Faults:
    yield from _common_faults(spec, "spec", "capacity")
    if "local" in spec and "nodeAffinity" not in spec:
        yield "spec.nodeAffinity: a local volume must say which node it is on"


def _common_faults(spec: Object, path: str, sizes: str) -> Faults:
    modes = spec.get("accessModes", ())
    if not modes or ("ReadWriteOncePod" in modes and len(set(modes)) > 1):
        yield f"{path}.accessModes: must hold at least one mode, and ReadWriteOncePod only alone"
    for mode, here in each(spec, "accessModes", path):
        yield from one_of(mode, _ACCESS_MODES, here)
    if not parse_milli(mapping_at(spec, sizes).get("storage", 0)):
        yield f"{path}.{sizes}.storage: must be more than 0"
    if spec.get("storageClassName"):
        yield from syntax.subdomain(spec["storageClassName"], f"{path}.storageClassName")
    if "volumeMode" in spec:
        yield from one_of(spec["volumeMode"], ("Filesystem", "Block"), f"{path}.volumeMode")
