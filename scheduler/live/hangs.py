"""Reads from a stack which plugin is stuck, on which pod, and where."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile
from types import FrameType
from typing import TypeVar

from scheduler.framework.failures import code_of
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Step
from scheduler.framework.stateful import Stateful
from scheduler.model.pod import Pod

T = TypeVar("T")

_MOST_FRAMES = 6


def plugin_frames(stack: Sequence[FrameType]) -> list[FrameType]:
    """The hook's frame and those inside it. Stacks are outermost first."""
    return list(dropwhile(_is_ours, stack))


def describe_hang(stack: Sequence[FrameType], plugins: Iterable[Plugin], seconds: float) -> str:
    inside = plugin_frames(stack)
    # From the hook outwards, because its own arguments say the most.
    callers = stack[: len(stack) - len(inside) + 1][::-1]
    culprit = f"plugin {_plugin_name(callers, plugins)}" if inside else "the engine"
    pod = _nearest(Pod, callers)
    places = [
        f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_qualname}"
        for frame in inside or stack
    ]
    if len(places) > _MOST_FRAMES:
        places[_MOST_FRAMES - 2 : -1] = ["..."]
    subject = f" on pod {pod.full_name}" if pod else ""
    return f"{culprit} has hung{subject} for over {seconds:g} s, at {' > '.join(places)}"


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("scheduler.")


def _plugin_name(callers: Sequence[FrameType], plugins: Iterable[Plugin]) -> str:
    code = callers[0].f_code
    for hook in (hook for plugin in plugins for hook in plugin.hooks):
        if hook.retry_if and code_of(hook.retry_if) is code:
            return hook.name
    if (instance := _nearest(Stateful, callers[:1])) is not None:
        return instance._name
    step = _nearest(Step, callers)
    return step.hook.name if step and not step.builtin else code.co_qualname


def _nearest(kind: type[T], frames: Iterable[FrameType]) -> T | None:
    values = (value for frame in frames for value in list(frame.f_locals.values()))
    return next((value for value in values if issubclass(type(value), kind)), None)
