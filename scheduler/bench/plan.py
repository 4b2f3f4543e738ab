"""What a benchmark runs."""

import json
import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs

Mode = Literal["engine", "loopback", "e2e"]

TEMPLATE = "template"
WORKLOADS = (
    "plain",
    "required",
    "preferred",
    "node-affinity",
    "affinity",
    "namespace-selector",
    "spread",
    "deployments",
    "bystander",
    "unique",
    "mixed",
)
HARD_WORKLOADS = (
    "hopeless",
    "preemption",
    "protected",
    "tenants",
    "jobs",
    "statefulsets",
    "local-volumes",
    "taints",
    "waiting",
)
DEVICE_WORKLOADS = ("devices", "device-pairs")
AI_WORKLOADS = ("gang", *DEVICE_WORKLOADS)
_USUAL_RATE = 20.0
_COMMON = ("plain", "required", "preferred", "spread")
_WITH_CPU_TARGETS = ("plain", "required", "preferred", "unique", "mixed")
_OTHERS = tuple(each for each in WORKLOADS if each not in _WITH_CPU_TARGETS)
_BRIEF_PENDING = 100


class Size(Struct, frozen=True):
    nodes: int
    running: int
    groups: int
    pending: int
    """The pods that wait when the scheduler starts."""
    arrivals: int
    """The pods created afterwards at a steady rate, to measure latency."""


KIND_SIZE = Size(nodes=60, running=0, groups=6, pending=60, arrivals=20)


class Case(NamedTuple):
    mode: Mode
    workload: str
    size: Size

    def at_a_tenth(self) -> "Case":
        """A tenth of the size. Preemption keeps its cluster, since it samples a tenth of nodes."""
        size = structs.replace(self.size, pending=self.size.pending // 10)
        if self.workload != "preemption":
            size = structs.replace(size, nodes=size.nodes // 10, running=size.running // 10)
        return self._replace(size=size)


class Plan(Struct, frozen=True, kw_only=True):
    size: Size
    workloads: tuple[str, ...]
    modes: tuple[Mode, ...] = ("engine", "e2e")
    rate: float = _USUAL_RATE
    repeats: int
    engine_repeats: int
    seed: int = 0
    sweep_workloads: tuple[str, ...] = _COMMON
    sweep_modes: tuple[Mode, ...] = ("engine",)
    sweep_nodes: tuple[int, ...]
    sweep_running: tuple[int, ...]
    growth_workloads: tuple[str, ...] = ()
    """These also run on the engine at a tenth of the size."""
    kind_workloads: tuple[str, ...] = ()
    """These also run end to end on a cluster of `KIND_SIZE`."""
    brief_workloads: tuple[str, ...] = ()
    """These run only end to end, on a short backlog: for latency, start and memory."""
    kube_pending: dict[str, int] = {}
    """By workload, the most of the backlog that kube-scheduler has to bind."""
    template: dict[str, Any] | None = None
    templates: dict[str, dict[str, Any]] = {}
    """By workload, if there are several."""
    config: dict[str, Any] = {}
    kube_config: dict[str, Any] = {}
    plugins: tuple[str, ...] = ()
    existing_cluster: bool = False

    def deviations(self) -> list[str]:
        """How this differs from the method that the targets assume."""
        settings = {
            "an existing cluster": self.existing_cluster,
            f"Tessera's configuration {json.dumps(self.config)}": self.config,
            f"kube-scheduler's configuration {json.dumps(self.kube_config)}": self.kube_config,
            f"the plugins {', '.join(map(os.path.basename, self.plugins))}": self.plugins,
            f"{self.rate:g} arrivals a second": self.rate != _USUAL_RATE,
        }
        return [text for text, applies in settings.items() if applies]

    def template_of(self, workload: str) -> dict[str, Any] | None:
        return self.template if workload == TEMPLATE else self.templates.get(workload)

    def size_of(self, workload: str) -> Size:
        if workload not in self.brief_workloads or "e2e" not in self.modes:
            return self.size
        return structs.replace(self.size, pending=min(self.size.pending, _BRIEF_PENDING))

    def repeats_of(self, case: Case) -> int:
        if case.mode == "engine":
            return self.engine_repeats
        # A run on the kind-sized cluster lasts a fraction of a second, so it takes more of them.
        return 2 * self.repeats + 1 if case.size == KIND_SIZE != self.size else self.repeats

    def cases(self) -> list[Case]:
        return list(dict.fromkeys(self._cases()))

    def _cases(self) -> Iterator[Case]:
        swept = [structs.replace(self.size, nodes=each) for each in self.sweep_nodes]
        swept += [structs.replace(self.size, running=each) for each in self.sweep_running]
        for mode in self.modes:
            for workload in self.workloads:
                if (size := self.size_of(workload)) == self.size or mode == "e2e":
                    yield Case(mode, workload, size)
                if mode in self.sweep_modes and workload in self.sweep_workloads:
                    yield from (Case(mode, workload, each) for each in swept)
                if mode == "engine" and workload in self.growth_workloads:
                    yield Case(mode, workload, self.size).at_a_tenth()
                if mode == "e2e" and workload in self.kind_workloads:
                    yield Case(mode, workload, KIND_SIZE)


_REFERENCE = Plan(
    size=Size(nodes=5000, running=20_000, groups=200, pending=8000, arrivals=100),
    workloads=WORKLOADS,
    modes=("engine", "loopback", "e2e"),
    kind_workloads=("plain", "required"),
    # Each takes it ten to twenty seconds.
    kube_pending=dict.fromkeys(WORKLOADS, 500) | {"plain": 2000, "node-affinity": 1000},
    repeats=3,
    engine_repeats=3,
    sweep_nodes=(500, 50_000),
    sweep_running=(2000, 150_000),
)
PRESETS = {
    "small": Plan(
        size=Size(nodes=500, running=2000, groups=50, pending=300, arrivals=40),
        workloads=_COMMON,
        repeats=1,
        engine_repeats=2,
        sweep_nodes=(2000, 5000),
        sweep_running=(10_000,),
    ),
    "targets": structs.replace(
        _REFERENCE,
        workloads=_WITH_CPU_TARGETS + _OTHERS,
        brief_workloads=_OTHERS,
        modes=("loopback", "e2e"),
        sweep_nodes=(),
        sweep_running=(),
    ),
    "reference": _REFERENCE,
    "hard": Plan(
        size=Size(nodes=5000, running=150_000, groups=30, pending=1000, arrivals=0),
        workloads=HARD_WORKLOADS,
        modes=("engine",),
        repeats=1,
        engine_repeats=1,
        sweep_nodes=(),
        sweep_running=(),
        growth_workloads=("preemption", "local-volumes", "taints", "waiting"),
    ),
}
