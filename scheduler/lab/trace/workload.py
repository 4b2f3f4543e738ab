"""`Trace`, the source of scenarios that two tables make."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from scheduler.errors import InputError
from scheduler.lab.scenario import Scenario, Timing
from scheduler.lab.trace.entries import TraceNode, TracePod
from scheduler.lab.trace.layout import ColumnMap, Layout
from scheduler.lab.trace.objects import cluster_objects, pod_records
from scheduler.lab.trace.reading import match_resources, read_nodes, read_pods
from scheduler.loader.formats.tables import TableSource, open_table


@dataclass(frozen=True)
class Trace:
    title: str
    nodes: list[TraceNode]
    pods: list[TracePod]

    @classmethod
    def read(
        cls,
        nodes: TableSource,
        pods: TableSource,
        *,
        timed: bool,
        columns: Mapping[str, str] | None = None,
    ) -> "Trace":
        """`columns` maps a heading to its meanings, which commas separate.

        Times are read only for a replay, so that a fill does not depend on their format.
        """
        mapped = ColumnMap(columns)
        node_sheet = open_table(nodes, "nodes", partial(mapped.is_known, "nodes"))
        pod_sheet = open_table(pods, "pods", partial(mapped.is_known, "pods"))
        mapped.refuse_idle({"nodes": node_sheet, "pods": pod_sheet})
        node_layout = Layout(node_sheet, "nodes", mapped, timed=timed)
        pod_layout = Layout(pod_sheet, "pods", mapped, timed=timed)
        match_resources(pod_layout, node_layout)
        try:
            its_nodes = read_nodes(node_layout)
            its_pods = read_pods(pod_layout, its_nodes, timed=timed)
        except InputError as error:
            for heading in (*node_layout.assumed, *pod_layout.assumed):
                if f": {heading}: " in str(error):
                    hint = f"if it means something else, pass --column {heading}=ignore"
                    raise InputError(f"{error}; {hint}") from None
            raise
        return cls(f"{_title(pod_layout)} on {_title(node_layout)}", its_nodes, its_pods)

    def describe(self) -> str:
        cards = sum(node.cards for node in self.nodes)
        running = sum(pod.from_start for pod in self.pods)
        pods = f"{len(self.pods):,} pods" + (f" ({running:,} from the start)" if running else "")
        return f"{self.title}: {pods}, {len(self.nodes):,} nodes, {cards:,} GPUs"

    def contents(self) -> object:
        return self.nodes, self.pods

    def scenario(self, seed: int, percent: float) -> Scenario:
        return Scenario(
            list(cluster_objects(self.nodes, self.pods)),
            list(pod_records(self.pods)),
            [Timing(pod.arrival, pod.lifetime, pod.from_start) for pod in self.pods],
        )


def _title(layout: Layout) -> str:
    read = f" (with its {', '.join(layout.assumed)})" if layout.assumed else ""
    return layout.sheet.name + read
