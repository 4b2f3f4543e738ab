"""Calls one hook: times it, checks its result, and turns its exception into a `PluginError`."""

from collections.abc import Callable
from typing import Any, TypeVar

from scheduler.framework.failures import describe_failure_in
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import NodeObject
from scheduler.framework.profile import Step
from scheduler.framework.reasons import PodFaultError, Wait
from scheduler.model.pod import Pod

T = TypeVar("T")

Timings = list[tuple[Step, str, float]]
"""Each step that ran, its status in kube-scheduler's terms, and its seconds."""


class PluginError(PodFaultError):
    def __init__(self, step: Step, error: BaseException) -> None:
        self.step, self.cause = step, describe_failure_in(step.hook.function, error)
        super().__init__(
            f'running "{step.hook.name}" {step.hook.configured_at} plugin: {self.cause}'
        )


def run_hook(
    step: Step, pod: Pod, where: Nodes | NodeObject, read: Callable[[Any], T], timings: Timings
) -> T:
    """`read` checks what the hook has returned, and raises if that is wrong."""
    now = where.cluster.meter.now
    started = now()
    try:
        result = read(step.call(pod, where))
    except (Exception, SystemExit) as error:
        timings.append((step, "Error", now() - started))
        raise PluginError(step, error) from error
    timings.append((step, status_of(step, result), now() - started))
    return result


def status_of(step: Step, result: object) -> str:
    if isinstance(result, Wait) and step.hook.point == "permit":
        return "Wait"
    return "Unschedulable" if isinstance(result, str) else "Success"


def as_reason(result: object) -> str | None:
    if result is None or (isinstance(result, str) and result):
        return result
    raise TypeError(f"must return None to go on, or a reason as text, not {result!r}")


def as_final_reason(result: object) -> str | None:
    if isinstance(result, Wait):
        raise TypeError("cannot wait here; return a plain reason, or the Wait from permit")
    return as_reason(result)


def ignored(result: object) -> None:
    return None


def refusal_by(step: Step, reason: str) -> str:
    return f'running {step.hook.measured_as} plugin "{step.hook.name}": {reason}'
