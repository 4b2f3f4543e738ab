"""The node record. It holds nothing that a heartbeat changes."""

import sys
from collections.abc import Mapping

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.node_rules import NODE_NAME
from scheduler.model.quantity import MAX_ALLOCATABLE, Quantity, parse_list, to_units
from scheduler.model.selectors import Labels
from scheduler.model.sharing import remembered


class Node(Struct, frozen=True, gc=False):
    name: str
    labels: Labels
    taints: tuple[wire.Taint, ...]
    cordoned: bool
    allocatable: Mapping[str, int]
    image_sizes: Mapping[str, int]
    features: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.name

    def label(self, key: str) -> str | None:
        return self.name if key == NODE_NAME else self.labels.get(key)


def read_node(node: wire.Node) -> Node:
    return Node(
        name=sys.intern(node.metadata.name),
        labels={sys.intern(k): sys.intern(v) for k, v in node.metadata.labels.items()},
        taints=node.spec.taints,
        cordoned=node.spec.unschedulable,
        allocatable=_read_allocatable(node.status.allocatable),
        # Reversed, so that the first entry for a name gives its size.
        image_sizes={
            sys.intern(name): image.size_bytes
            for image in reversed(node.status.images)
            for name in image.names or ()
        },
        features=tuple(map(sys.intern, node.status.declared_features)),
    )


@remembered
def _read_allocatable(allocatable: dict[str, Quantity]) -> Mapping[str, int]:
    return to_units(parse_list(allocatable), MAX_ALLOCATABLE)
