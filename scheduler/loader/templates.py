"""A workload: a pod template, and how many pods its controller wants."""

from dataclasses import dataclass
from functools import cached_property

from scheduler.errors import InputError
from scheduler.loader.entries import Entry, Object
from scheduler.loader.schema import wire_extras
from scheduler.loader.schema.input_kinds import WORKLOAD_KINDS

_JOB_ENDS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
_TEMPLATE_PATHS = {"Pod": "", "CronJob": "spec.jobTemplate.spec.template"}


def template_path(kind: str) -> str:
    return _TEMPLATE_PATHS.get(kind, "spec.template")


def mapping_at(body: Object, path: str) -> Object:
    """The mapping at a dotted path, or an empty one if it is absent."""
    steps = path.split(".") if path else []
    for i, step in enumerate(steps, 1):
        body = body.get(step, {})
        if not isinstance(body, dict):
            raise InputError(f"{'.'.join(steps[:i])}: expected a mapping")
    return body


@dataclass(frozen=True, eq=False)
class Workload:
    """A Deployment, StatefulSet, ReplicaSet, ReplicationController, Job, CronJob or DaemonSet.

    A bare Pod can stand as a workload of one replica.
    """

    entry: Entry

    @property
    def kind(self) -> str:
        return self.entry.kind

    @property
    def namespace(self) -> str:
        return self.entry.namespace

    @property
    def name(self) -> str:
        return self.entry.name

    @cached_property
    def fields(self) -> wire_extras.Controller:
        with self.entry.blamed():
            return self.entry.view(wire_extras.Controller)

    @property
    def template(self) -> Object:
        """A fresh copy of the pod template, always with `metadata` and `spec`."""
        return {"metadata": {}, "spec": {}} | mapping_at(self.entry.body, template_path(self.kind))

    @property
    def replicas(self) -> int:
        """The pods that should run now. 0 for a CronJob, and for a DaemonSet: nodes decide."""
        spec, status = self.fields.spec, self.fields.status
        if self.kind in ("CronJob", "DaemonSet") or self.fields.metadata.deletion_timestamp:
            return 0
        if self.kind != "Job":
            return spec.replicas
        if spec.suspend or any(
            c.type in _JOB_ENDS and c.status == "True" for c in status.conditions
        ):
            return 0
        if spec.completions is None:
            return 0 if status.succeeded else spec.parallelism
        return max(0, min(spec.parallelism, spec.completions - status.succeeded))

    @property
    def ordinals(self) -> range:
        start = self.fields.spec.ordinals.start
        return range(start, start + self.replicas)

    def ordinal_of(self, pod_name: str) -> int | None:
        """The number in the name of a StatefulSet's pod."""
        name, _, digits = pod_name.rpartition("-")
        return int(digits) if name == self.name and digits.isdecimal() else None

    def keeps_old_template(self, pod_name: str) -> bool:
        """Whether a StatefulSet's partition holds this pod back from an update."""
        ordinal, spec = self.ordinal_of(pod_name), self.fields.spec
        partition = spec.ordinals.start + spec.update_strategy.rolling_update.partition
        return self.kind == "StatefulSet" and ordinal is not None and ordinal < partition

    @property
    def controller(self) -> tuple[str, str] | None:
        """The kind and name of its controlling owner."""
        owners = self.fields.metadata.owner_references
        return next(((each.kind, each.name) for each in owners if each.controller), None)


def only_workload(entries: list[Entry], file: str) -> Workload:
    workloads = [Workload(each) for each in entries if each.kind in WORKLOAD_KINDS]
    found = [each for each in workloads if not each.controller] or workloads
    found = found or [Workload(each) for each in entries if each.kind == "Pod"]
    if len(found) != 1:
        example = found and f"{found[0].kind.lower()}/{found[0].name}"
        advice = f". Or give it to -f, and name one: --workload {example}" if found else ""
        raise InputError(f"{file}: must hold one workload or Pod, not {len(found)}{advice}")
    return found[0]
