"""The decorators of the extension points other than filter and score, in the order of a cycle."""

import inspect
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

from scheduler.errors import InputError
from scheduler.framework.changes import ANY_CHANGE, Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import HOOK_TIMEOUT_SECONDS, Function, Hook, Point, hook
from scheduler.model.pod import Pod

# A pod that comes or starts to end frees no room, so it is no reason to look for victims again.
CHANGES_FOR_POST_FILTER = ANY_CHANGE & ~(Change.POD_ADDED | Change.POD_TERMINATING)


def queue_sort(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    group_by: Callable[[Pod], Hashable] | None = None,
) -> Any:
    """Declares `function(pod, *, parameters)`, which returns a key for the pod's place in line.

    Within a priority, lower goes first. It is asked once. With a second parameter, `nodes`, the key
    may change, so it is asked again before each decision: for each pod, or for one of those with an
    equal `group_by(pod)`.
    """

    def declare(function: Function) -> Hook:
        changing = takes_nodes(function)
        return Hook(
            name or function.__name__,
            "queueSort",
            function if changing else ignoring_nodes(function),
            group_by=group_by or (each_pod if changing else None),
        )

    return declare if function is None else declare(function)


def pre_enqueue(
    function: Function | None = None, /, *, name: str | None = None, retry_on: Change = ANY_CHANGE
) -> Any:
    """Declares `function(pod, nodes, *, parameters)`, which returns a reason to gate the pod."""
    return _declare("preEnqueue", function, name, retry_on=retry_on)


def pre_filter(
    function: Function | None = None, /, *, name: str | None = None, retry_on: Change = ANY_CHANGE
) -> Any:
    """Declares `function(pod, nodes, *, parameters)`, which runs before the filters.

    It returns a reason why no node will do, the names of the only nodes to try, or None.
    """
    return _declare("preFilter", function, name, retry_on=retry_on)


def post_filter(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    retry_on: Change = CHANGES_FOR_POST_FILTER,
) -> Any:
    """Declares `function(pod, nodes, *, parameters)`, which runs when no node fits.

    It returns the pods of `nodes.pods` that may be evicted, the most expendable first, or None.
    Only as many as the pod needs are evicted, all from one node.
    """
    return _declare("postFilter", function, name, retry_on=retry_on)


def device_order(function: Function | None = None, /, *, name: str | None = None) -> Any:
    """Declares `function(pod, node, *, parameters)`, which runs for a pod that needs devices.

    It returns some or all of `node.devices`, to be tried first and in that order, or None.
    """
    return _declare("deviceOrder", function, name)


def try_reserve(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    roll_back: Function | None = None,
) -> Any:
    """Declares `function(pod, node, *, parameters)`, which takes something for a pod with a node.

    It returns a reason if it cannot, or None. `roll_back(pod, node, *, parameters)` gives that
    back if the pod is not bound after all.
    """

    def declare(function: Function) -> Hook:
        own_name = name or function.__name__
        undo = Hook(own_name, "rollBack", roll_back) if roll_back else None
        return Hook(own_name, "reserve", function, undo=undo)

    return declare if function is None else declare(function)


def permit(function: Function | None = None, /, *, name: str | None = None) -> Any:
    """Declares `function(pod, node, *, parameters)`, the last word on a reserved pod.

    It returns None to allow the binding, a reason to refuse it, or a `Wait` to be asked again.
    """
    return _declare("permit", function, name)


def pre_bind(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    timeout: float = HOOK_TIMEOUT_SECONDS,
) -> Any:
    """Declares `function(pod, node, *, parameters)`, which must finish before the pod is bound.

    It returns a reason if it has failed, or None. An `async` one has `timeout` seconds.
    """
    return _declare("preBind", function, name, timeout=timeout)


def post_bind(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    timeout: float = HOOK_TIMEOUT_SECONDS,
) -> Any:
    """Declares `function(pod, node, *, parameters)`, which is told that the pod is bound.

    An `async` one has `timeout` seconds.
    """
    return _declare("postBind", function, name, timeout=timeout)


def each_pod(pod: Pod) -> Hashable:
    return pod.uid


def takes_nodes(function: Function, pod_at: int = 0) -> bool:
    """Whether a queue sort has a positional parameter after the pod, which must be `nodes`."""
    parameters = inspect.signature(function).parameters.values()
    after_pod = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][pod_at + 1 :]
    if after_pod not in ([], ["nodes"]):
        raise InputError(
            f"{function.__qualname__}: a queue sort takes (pod) or (pod, nodes), and returns a key"
        )
    return bool(after_pod)


def ignoring_nodes(function: Function) -> Function:
    """Gives a queue sort a last positional parameter, `nodes`, so that all are called alike."""

    @wraps(function)
    def call(*arguments: Pod | Nodes, **parameters: Any) -> Any:
        return function(*arguments[:-1], **parameters)

    parameters = inspect.signature(function).parameters.values()
    nodes = inspect.Parameter("_nodes", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    widened = sorted([*parameters, nodes], key=lambda each: each.kind)
    call.__signature__ = inspect.Signature(widened)  # type: ignore[attr-defined]
    return call


def _declare(point: Point, function: Function | None, name: str | None, **options: Any) -> Any:
    declare = hook(point, name, **options)
    return declare if function is None else declare(function)
