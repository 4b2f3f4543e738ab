"""The node record. It leaves out conditions, so a kubelet's heartbeat does not change it."""

import sys
from collections.abc import Mapping

from msgspec import Struct, structs

from scheduler.model import wire
from scheduler.model.annotations import without_last_applied
from scheduler.model.node_rules import HARD_EFFECTS, NODE_NAME, SOFT_EFFECTS
from scheduler.model.quantity import MAX_ALLOCATABLE, Quantity, parse_list, to_units
from scheduler.model.selectors import Labels
from scheduler.model.sharing import remembered

_EFFECTS = HARD_EFFECTS + SOFT_EFFECTS


class Node(Struct, frozen=True, gc=False):
    name: str
    labels: Labels
    taints: tuple[wire.Taint, ...]
    cordoned: bool
    allocatable: Mapping[str, int]
    image_sizes: Mapping[str, int]
    features: tuple[str, ...] = ()
    annotations: Mapping[str, str] = {}

    @property
    def key(self) -> str:
        return self.name

    def label(self, key: str) -> str | None:
        return self.name if key == NODE_NAME else self.labels.get(key)

    def schedules_like(self, other: "Node") -> bool:
        """Whether the two differ in nothing that a built-in plugin reads."""
        return structs.replace(self, annotations=other.annotations) == other


def has_taint(taints: tuple[wire.Taint, ...], key: str, effect: str | None) -> bool:
    """An `effect` of None matches every effect."""
    if effect is not None and effect not in _EFFECTS:
        raise ValueError(f"a taint's effect is one of {', '.join(_EFFECTS)}, not {effect!r}")
    return any(taint.key == key and effect in (None, taint.effect) for taint in taints)


def read_node(node: wire.Node) -> Node:
    annotations = without_last_applied(node.metadata.annotations)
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
        # Values are not interned: agents keep rewriting them, and Python 3.12 never frees one.
        annotations={sys.intern(key): text for key, text in annotations.items()},
    )


@remembered
def _read_allocatable(allocatable: dict[str, Quantity]) -> Mapping[str, int]:
    return to_units(parse_list(allocatable), MAX_ALLOCATABLE)
