"""The ops of a `workloadTemplate`, with their parameters filled in."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from scheduler.framework.config_schema import Natural
from scheduler.model.timestamps import duration_seconds

Name = Annotated[str, Meta(min_length=1)]
MOST_OBJECTS = 500_000
Count = Annotated[int, Meta(ge=0, le=MOST_OBJECTS)]
Names = Annotated[tuple[Name, ...], Meta(min_length=1)]


class Section(Struct, rename="camel", frozen=True):
    pass


class Op(Section, frozen=True, tag_field="opcode", tag=lambda name: name[0].lower() + name[1:]):
    @classmethod
    def opcode(cls) -> str:
        return str(cls.__struct_config__.tag)


class LabelStrategy(Section, frozen=True):
    label_key: Name
    label_values: Names


class UniqueLabelStrategy(Section, frozen=True):
    label_key: Name


class AllocatableStrategy(Section, frozen=True):
    node_allocatable: dict[str, str] = {}
    csi_node_allocatable: dict[str, dict[str, Any]] = {}
    migrated_plugins: tuple[str, ...] = ()


class CreateNodes(Op, frozen=True):
    count: Count = 0
    node_template_path: str = ""
    label_node_prepare_strategy: LabelStrategy | None = None
    unique_node_label_strategy: UniqueLabelStrategy | None = None
    node_allocatable_strategy: AllocatableStrategy | None = None

    def __post_init__(self) -> None:
        labels = (self.label_node_prepare_strategy, self.unique_node_label_strategy)
        if sum(each is not None for each in (*labels, self.node_allocatable_strategy)) > 1:
            raise ValueError("at most one strategy can be set")


class CreateNamespaces(Op, frozen=True):
    prefix: Name
    count: Count = 0
    namespace_template_path: str = ""


class CreatePods(Op, frozen=True):
    count: Count = 0
    namespace: str = ""
    pod_template_path: str = ""
    collect_metrics: bool = False
    skip_wait_to_completion: bool = False
    steady_state: bool = False
    duration: str = "0s"

    def __post_init__(self) -> None:
        if self.skip_wait_to_completion and (self.collect_metrics or self.steady_state):
            raise ValueError("skipWaitToCompletion excludes collectMetrics and steadyState")
        if not (self.seconds and self.count) and self.steady_state:
            raise ValueError("steadyState needs a duration and a count above 0")

    @property
    def seconds(self) -> float:
        return duration_seconds(self.duration, "duration")


class CreatePodSets(Op, frozen=True):
    namespace_prefix: Name
    create_pods_op: CreatePods
    count: Annotated[int, Meta(ge=0, le=10_000)] = 0


class DeletePods(Op, frozen=True):
    namespace: Name
    label_selector: dict[str, str] = {}
    delete_pods_per_second: Natural = 0
    skip_wait_to_completion: bool = False


class Churn(Op, frozen=True):
    mode: Literal["create", "recreate"]
    template_paths: Names
    number: Natural = 0
    interval_milliseconds: Natural = 0
    namespace: str = ""

    def __post_init__(self) -> None:
        if self.mode == "recreate" and not self.number:
            raise ValueError("the mode recreate needs a number above 0")

    @property
    def interval_seconds(self) -> float:
        return (self.interval_milliseconds or 500) / 1000


class Barrier(Op, frozen=True):
    namespaces: tuple[Name, ...] = ()
    label_selector: dict[str, str] = {}
    stage_requirement: Literal["Scheduled", "Attempted"] = "Scheduled"


class CreateAny(Op, frozen=True):
    template_path: Name
    namespace: str = ""
    count: Count = 1


class Sleep(Op, frozen=True):
    duration: str = "0s"

    def __post_init__(self) -> None:
        duration_seconds(self.duration, "duration")

    @property
    def seconds(self) -> float:
        return duration_seconds(self.duration, "duration")


class StartCollectingMetrics(Op, frozen=True):
    namespaces: Names
    name: str = ""
    label_selector: dict[str, str] = {}


class StopCollectingMetrics(Op, frozen=True):
    pass


OPCODES = {
    op.opcode(): op
    for op in (
        *(CreateNodes, CreateNamespaces, CreatePods, CreatePodSets, CreateAny, DeletePods, Churn),
        *(Barrier, Sleep, StartCollectingMetrics, StopCollectingMetrics),
    )
}
