"""Reads the workloads that the user selects from a scheduler_perf file, and only those."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from scheduler.bench.plan import Size
from scheduler.bench.scheduler_perf import ops
from scheduler.bench.scheduler_perf.decoding import as_upstream_reads, respelt
from scheduler.bench.scheduler_perf.templates import Object, Template
from scheduler.errors import InputError
from scheduler.loader.formats.documents import read_documents
from scheduler.model.shapes import closed_shape
from scheduler.model.spelling import suggestion
from scheduler.model.strict import convert, convert_strictly

logger = logging.getLogger(__name__)

T = TypeVar("T")

_UNSUPPORTED_FIELDS = (
    "metricsCollectorConfig",
    "persistentVolumeTemplatePath",
    "persistentVolumeClaimTemplatePath",
)


class _Heading(ops.Section, frozen=True):
    """As much of a case or a workload as selecting needs."""

    name: ops.Name
    labels: tuple[str, ...] = ()
    workloads: tuple[Any, ...] = ()


class _Case(_Heading, frozen=True):
    workload_template: tuple[dict[str, Any], ...] = ()
    feature_gates: dict[str, bool] = {}
    default_pod_template_path: str = ""
    scheduler_config_path: str = ""
    default_threshold_metric_selector: Any = None


class _Workload(ops.Section, frozen=True):
    name: str
    labels: tuple[str, ...] = ()
    params: dict[str, Any] = {}
    feature_gates: dict[str, bool] = {}
    threshold: Any = None
    threshold_metric_selector: Any = None


class _Listed(NamedTuple):
    case_name: str
    name: str
    labels: tuple[str, ...]
    case: Object
    workload: Object


class Step(NamedTuple):
    where: str
    """The op's place in its case, for messages."""
    op: ops.Op
    templates: tuple[Template, ...]


@dataclass(frozen=True)
class Workload:
    file: Path
    name: str
    """`Case/workload`."""
    steps: tuple[Step, ...]
    feature_gates: dict[str, bool]
    scheduler_config: Path | None
    has_threshold: bool

    @property
    def size(self) -> Size:
        """`pending` is the pods that ops create while metrics are collected, `running` the rest."""
        counts, collecting = Counter[str](), False
        for _, op, _ in self.steps:
            match op:
                case ops.StartCollectingMetrics() | ops.StopCollectingMetrics():
                    collecting = not collecting
                case ops.CreateNodes():
                    counts["nodes"] += op.count
                case ops.CreatePods():
                    counts["pending" if collecting or op.collect_metrics else "running"] += op.count
        return Size(counts["nodes"], counts["running"], 0, counts["pending"], 0)


@contextmanager
def blamed(*where: object) -> Iterator[None]:
    """Puts a place before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(": ".join(map(str, (*where, error)))) from None


def read_workloads(file: Path, label_filter: str = "", names: Sequence[str] = ()) -> list[Workload]:
    """Those that pass the filter and, if there are `names`, are named or in a case that is."""
    documents = read_documents(file)
    with blamed(file):
        if len(documents) != 1 or not isinstance(documents[0], list) or not documents[0]:
            raise InputError("must hold a list of scheduler_perf's cases")
        selected = _select(list(_listed(documents[0])), label_filter, names)
        return [_resolve(file, each) for each in selected]


def _listed(cases: list[Any]) -> Iterator[_Listed]:
    def heading(data: object, path: str) -> _Heading:
        return convert(as_upstream_reads(data, closed_shape(_Heading)), _Heading, path)

    for i, data in enumerate(cases):
        if not (case := heading(data, f"[{i}]")).workloads:
            raise InputError(f"{case.name}: has no workloads")
        for j, workload in enumerate(case.workloads):
            own = heading(workload, f"{case.name}: workloads[{j}]")
            name = f"{case.name}/{own.name}"
            yield _Listed(case.name, name, case.labels + own.labels, data, workload)


def _select(listed: list[_Listed], label_filter: str, names: Sequence[str]) -> list[_Listed]:
    for name, count in Counter(each.name for each in listed).items():
        if count > 1:
            raise InputError(f"{name}: appears {count} times")
    known = {name for each in listed for name in (each.name, each.case_name)}
    for name in names:
        if name not in known:
            raise InputError(f"--workload: there is no {name}{suggestion(name, known)}")
    labels = {label for each in listed for label in each.labels}
    terms = [term.strip() for term in label_filter.split(",") if term.strip()]
    wanted = {term.removeprefix("+") for term in terms if not term.startswith("-")}
    unwanted = {term[1:] for term in terms if term.startswith("-")}
    for label in sorted(wanted - labels):
        raise InputError(f"--labels: no workload has the label {label}{suggestion(label, labels)}")
    for label in sorted(unwanted - labels):
        logger.warning("--labels: no workload has the label %s", label)
    selected = [
        each
        for each in listed
        if wanted.issubset(each.labels)
        and unwanted.isdisjoint(each.labels)
        and (not names or each.name in names or each.case_name in names)
    ]
    if not selected:
        raise InputError(f"--labels {label_filter} leaves no workload to run")
    return selected


def _resolve(file: Path, listed: _Listed) -> Workload:
    with blamed(listed.name):
        case, workload = _decode(listed.case, _Case), _decode(listed.workload, _Workload)
        steps: list[Step] = []
        unused = set(workload.params)
        for i, data in enumerate(case.workload_template):
            with blamed(f"workloadTemplate[{i}]"):
                op_type = _op_type(data)
            with blamed(where := f"workloadTemplate[{i}] ({op_type.opcode()})"):
                op = _decode(_with_params(data, workload.params, unused), op_type)
                if unrolled := _unrolled(op, len(steps)):
                    templates = _templates(unrolled[0], case, file.parent)
                    steps += (Step(where, each, templates) for each in unrolled)
        for name in sorted(unused):
            raise InputError(f"params.{name}: no op uses it")
        _check_order(steps)
        if (total := sum(getattr(step.op, "count", 0) for step in steps)) > ops.MOST_OBJECTS:
            raise InputError(f"creates {total:,} objects; the limit is {ops.MOST_OBJECTS:,}")
    return Workload(
        file,
        listed.name,
        tuple(steps),
        case.feature_gates | workload.feature_gates,
        file.parent / case.scheduler_config_path if case.scheduler_config_path else None,
        bool(workload.threshold),
    )


def _decode(data: Object, to: type[T]) -> T:
    for name in sorted(respelt(data, _UNSUPPORTED_FIELDS).keys() & _UNSUPPORTED_FIELDS):
        raise InputError(f"{name} is not supported")
    return convert_strictly(as_upstream_reads(data, closed_shape(to)), to)


def _op_type(data: Object) -> type[ops.Op]:
    opcode = str(respelt(data, ["opcode"]).get("opcode"))
    if opcode not in ops.OPCODES:
        raise InputError(
            f"the opcode {opcode} is not supported; these are: {', '.join(ops.OPCODES)}"
        )
    return ops.OPCODES[opcode]


def _with_params(data: Object, params: Object, unused: set[str]) -> Object:
    """The op's fields without its opcode, and with `count: 5` for `countParam: $five`."""
    names = ("count", "duration", "steadyState")
    fields = respelt(data, ("opcode", "createPodsOp", *names, *(f"{n}Param" for n in names)))
    fields.pop("opcode", None)
    for field in names:
        if (reference := fields.pop(f"{field}Param", None)) is None:
            continue
        if not isinstance(reference, str) or not reference.startswith("$"):
            raise InputError(f"{field}Param: must be $ and the name of a parameter")
        if (name := reference[1:]) not in params:
            raise InputError(f"{field}Param: params has no {name}{suggestion(name, params)}")
        fields[field] = params[name]
        unused.discard(name)
    if isinstance(inner := fields.get("createPodsOp"), dict):
        with blamed("createPodsOp"):
            fields["createPodsOp"] = _with_params(inner, params, unused)
    return fields


def _unrolled(op: ops.Op, index: int) -> list[ops.Op]:
    """What runs for the op. Upstream numbers default namespaces after it has unrolled pod sets."""
    if isinstance(op, ops.CreatePodSets):
        namespaces = (f"{op.namespace_prefix}-{i}" for i in range(op.count))
        return [structs.replace(op.create_pods_op, namespace=each) for each in namespaces]
    if isinstance(op, ops.CreatePods | ops.Churn) and not op.namespace:
        return [structs.replace(op, namespace=f"namespace-{index}")]
    return [op]


def _templates(op: ops.Op, case: _Case, folder: Path) -> tuple[Template, ...]:
    """The op's templates, each tried once so that its faults show before anything starts."""

    def read(path: str, kind: str, count: int) -> Template:
        template = Template(folder / path if path else None, kind)
        template.render(0, max(count, 1))
        return template

    match op:
        case ops.CreateNodes():
            return (read(op.node_template_path, "Node", op.count),)
        case ops.CreateNamespaces():
            return (read(op.namespace_template_path, "Namespace", op.count),)
        case ops.CreatePods():
            return (read(op.pod_template_path or case.default_pod_template_path, "Pod", op.count),)
        case ops.CreateAny():
            return (read(op.template_path, "", op.count),)
        case ops.Churn():
            return tuple(read(path, "", op.number) for path in op.template_paths)
    return ()


def _check_order(steps: Sequence[Step]) -> None:
    """Refuses collections that overlap or lack an end, and a barrier on an unknown namespace."""
    collecting = measures = False
    namespaces: set[str] = set()
    for where, op, _ in steps:
        measured_pods = isinstance(op, ops.CreatePods) and op.collect_metrics
        if collecting and (measured_pods or isinstance(op, ops.StartCollectingMetrics)):
            raise InputError(f"{where}: metrics are already being collected")
        measures |= measured_pods
        match op:
            case ops.StartCollectingMetrics():
                collecting = measures = True
            case ops.StopCollectingMetrics():
                if not collecting:
                    raise InputError(f"{where}: no startCollectingMetrics comes before it")
                collecting = False
            case ops.CreateNamespaces():
                namespaces.update(f"{op.prefix}-{i}" for i in range(op.count))
            case ops.CreatePods() | ops.CreateAny() | ops.Churn():
                namespaces.add(op.namespace)
            case ops.Barrier():
                for name in sorted(set(op.namespaces) - namespaces):
                    raise InputError(f"{where}: no earlier op has the namespace {name}")
    if collecting:
        raise InputError("startCollectingMetrics has no stopCollectingMetrics")
    if not measures:
        raise InputError("no op collects metrics")
