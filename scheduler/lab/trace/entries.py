"""A trace's nodes and pods as plain data. CPU and GPU are in thousandths, and memory in MiB."""

from typing import NamedTuple

MIB = 2**20
GROUP_LABEL = "group"

Pairs = tuple[tuple[str, str], ...]
Amounts = tuple[tuple[str, int], ...]


class TraceNode(NamedTuple):
    name: str
    cpu: int
    memory: float
    cards: int
    model: str
    resources: Amounts = ()
    labels: Pairs = ()
    annotations: Pairs = ()


class TracePod(NamedTuple):
    name: str
    cpu: int
    memory: float
    gpu: int
    models: tuple[str, ...]
    arrival: float = 0.0
    lifetime: float = 0.0
    from_start: bool = False
    namespace: str = "default"
    priority: int = 0
    group: str = ""
    max_per_node: int | None = None
    resources: Amounts = ()
    labels: Pairs = ()
    annotations: Pairs = ()
