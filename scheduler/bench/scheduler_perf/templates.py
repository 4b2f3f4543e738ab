"""The objects that ops create, from template files or from upstream's defaults."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import repeat
from pathlib import Path
from typing import Any

from scheduler.bench.scheduler_perf.decoding import as_upstream_reads
from scheduler.bench.scheduler_perf.go_template import expand
from scheduler.bench.scheduler_perf.ops import CreateNodes
from scheduler.errors import InputError
from scheduler.loader.formats.documents import read_text
from scheduler.loader.formats.yaml_reader import read_yaml
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.loader.schema.kind_shapes import shape_of
from scheduler.loader.validation.checking import unknown_field_faults
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.shapes import Comparison
from scheduler.model.strict import without_nulls
from scheduler.model.validation import refuse

Object = dict[str, Any]

_RESOURCES = {"cpu": "100m", "memory": "500Mi"}
_PAUSE = {
    "name": "pause",
    "image": "registry.k8s.io/pause:3.10",
    "ports": [{"containerPort": 80}],
    "resources": {"limits": _RESOURCES, "requests": _RESOURCES},
}
_DEFAULTS: dict[str, Object] = {
    "Namespace": {"metadata": {}},
    "Pod": {"metadata": {"generateName": "pod-"}, "spec": {"containers": [_PAUSE]}},
    "Node": {
        "metadata": {"generateName": "node-"},
        "status": {
            "capacity": {"pods": "110", "cpu": "4", "memory": "32Gi"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "phase": "Running",
        },
    },
}


class Template:
    """A file of one object, of the given kind or else of any. With no path, that kind's default."""

    def __init__(self, path: Path | None, kind: str = "") -> None:
        self._path, self._kind = path, kind
        self._text = read_text(path).decode() if path else ""

    def objects(self, count: int) -> Iterator[Object]:
        """That many objects, which may be one and the same: copy one before changing it."""
        if "{{" in self._text:
            return (self.render(index, count) for index in range(count))
        return repeat(self.render(0, count), count)

    def render(self, index: int, count: int) -> Object:
        header = {"apiVersion": "v1", "kind": self._kind} if self._kind else {}
        if self._path is None:
            return header | _DEFAULTS[self._kind]
        try:
            text = expand(self._text, index, count)
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
        found = [d.data for d in read_yaml(text.encode(), str(self._path)) if d.data is not None]
        try:
            if len(found) != 1 or not isinstance(found[0], dict):
                raise InputError("must hold one object")
            return self._checked(header | {"metadata": {}} | without_nulls(found[0]))
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None

    def _checked(self, item: Object) -> Object:
        if not all(isinstance(item.get(field), str) for field in ("apiVersion", "kind")):
            raise InputError("needs an apiVersion and a kind")
        if self._kind not in ("", item["kind"]):
            raise InputError(f"kind: must be {self._kind}")
        if not isinstance(item["metadata"], dict):
            raise InputError("metadata: expected a mapping")
        if (kind := READ_KINDS.get(item["kind"])) and kind.api_version == item["apiVersion"]:
            item = as_upstream_reads(item, shape_of(kind.name))
            comparison = Comparison(item, shape_of(kind.name))
            refuse(comparison.faults)
            refuse(unknown_field_faults(comparison, only_near_misses=False))
        return item


def named(item: Object, name: str) -> Object:
    return item | {"metadata": item["metadata"] | {"name": name}}


def prepared_nodes(op: CreateNodes, template: Template, first_number: int) -> Iterator[Object]:
    """The op's nodes, named and as its strategy leaves them, and their CSINodes if it has any."""
    for index, node in enumerate(map(deepcopy, template.objects(op.count))):
        metadata, number = node["metadata"], first_number + index
        name = metadata.setdefault("name", f"{metadata.get('generateName', '')}{number}")
        labels = metadata["labels"] = metadata.get("labels", {}) | {HOSTNAME: name}
        if in_turn := op.label_node_prepare_strategy:
            labels[in_turn.label_key] = in_turn.label_values[index % len(in_turn.label_values)]
        if unique := op.unique_node_label_strategy:
            labels[unique.label_key] = f"unique-{number}"
        if strategy := op.node_allocatable_strategy:
            status = node.setdefault("status", {})
            allocatable = status.get("allocatable") or status.get("capacity", {})
            status["allocatable"] = allocatable | strategy.node_allocatable
            migrated = {
                "storage.alpha.kubernetes.io/migrated-plugins": ",".join(strategy.migrated_plugins)
            }
            drivers = [
                {"name": driver, "nodeID": name, "allocatable": limit}
                for driver, limit in strategy.csi_node_allocatable.items()
            ]
            yield {
                "apiVersion": "storage.k8s.io/v1",
                "kind": "CSINode",
                "metadata": {"name": name, "annotations": migrated},
                "spec": {"drivers": drivers},
            }
        yield node
