"""How a function becomes a plugin. The built-in rules are declared in the same way."""

import inspect
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, overload

from scheduler.cluster.vectors import Mask
from scheduler.cluster.view import ClusterView
from scheduler.errors import InputError
from scheduler.framework.changes import ANY_CHANGE, Change, PodChange
from scheduler.framework.feeds import Feed
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import filtering_each_node, scoring_each_node
from scheduler.model.pod import Pod
from scheduler.model.selectors import PodGroup

MAX_SCORE = 100
HOOK_TIMEOUT_SECONDS = 60.0

Point = Literal[
    "queueSort",
    "preEnqueue",
    "gang",
    "preFilter",
    "filter",
    "postFilter",
    "score",
    "annotate",
    "deviceOrder",
    "reserve",
    "rollBack",
    "permit",
    "preBind",
    "postBind",
]
Ties = Literal["first", "first-by-seed", "random"]
"""Which of the best nodes is chosen: the first by name, the first in the seed's order, or any."""
Function = Callable[..., Any]
Rejections = Iterable[tuple[str, Mask]]
RetryIf = Callable[[Pod, Nodes, PodChange], bool]

_PARAMETERS = {"queueSort": "pod"} | dict.fromkeys(
    ("preEnqueue", "preFilter", "filter", "postFilter", "score"), "pod, nodes"
)
_MAY_YIELD = ("preFilter", "filter", "postFilter", "score", "deviceOrder")
_CONFIGURED_AT = {"gang": "preFilter"} | dict.fromkeys(
    ("annotate", "deviceOrder", "rollBack"), "reserve"
)


@dataclass(frozen=True, eq=False)
class Hook:
    """A function, and the point of the cycle where it runs. Hooks of one name form a plugin."""

    name: str
    point: Point
    function: Function
    local: bool = False
    range: tuple[float, float] | None = None
    ties: Ties | None = None
    first_reason_only: bool = False
    retry_on: Change = Change.NOTHING
    retry_if: RetryIf | None = None
    needs: Callable[..., Mapping[str, int]] | None = None
    """For a local filter: given a pod and the parameters, what a node must have free to pass."""
    watched: Callable[..., Iterable[PodGroup]] | None = None
    """The only pods that `retry_if` cares about, besides those whose anti-affinity matches."""
    reads: Callable[[Pod], Hashable] | None = None
    """All that the filter and `retry_if` read of a pod, but for which anti-affinity terms match it.

    Pods for which it is equal, and not None, are rejected together without asking about each.
    """
    reads_claims: Callable[[Pod, ClusterView], Hashable] | None = None
    """As `reads`, for a filter that reads the pod's resource claims too."""
    skips_plain_pods: bool = False
    """It is not even called for a pod without a gang, resource claims or extended resources."""
    group_by: Callable[[Pod], Hashable] | None = None
    """For a queue sort whose keys change: equal for the pods that always have the same key."""
    undo: "Hook | None" = None
    """For a reserve hook, the one that rolls it back."""
    timeout: float = HOOK_TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.function).bind("pod", "nodes", **dict.fromkeys(self.parameters))
        except TypeError:
            taken = _PARAMETERS.get(self.point, "pod, node")
            called = getattr(self.function, "__name__", self.name)
            where = self.name if called in (self.name, "<lambda>") else f"{self.name}: {called}"
            raise InputError(f"plugin {where} must take ({taken}, *, parameters)") from None
        awaited = self.point in ("preBind", "postBind")
        if inspect.iscoroutinefunction(inspect.unwrap(self.function)) and not awaited:
            raise InputError(f"plugin {self.name}: only pre_bind and post_bind may be async")
        body = inspect.unwrap(self.function)
        yields = inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)
        if yields and self.point not in _MAY_YIELD:
            raise InputError(f"plugin {self.name}: {body.__name__} must return, not yield")
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf):
            raise InputError(f"plugin {self.name}: timeout must be a number of seconds")
        if not (self.group_by is None or callable(self.group_by)):
            raise InputError(f"plugin {self.name}: group_by must be a function of a pod")
        if self.range is not None and not -math.inf < self.range[0] < self.range[1] < math.inf:
            raise InputError(f"plugin {self.name}: range must be (lowest, highest), both finite")
        if self.ties not in (None, *get_args(Ties)):
            raise InputError(
                f'plugin {self.name}: ties must be "first", "first-by-seed" or "random"'
            )
        if not isinstance(self.retry_on, Change):
            raise InputError(f"plugin {self.name}: retry_on must be made of scheduler.Change flags")

    def __call__(self, *arguments: Any, **parameters: Any) -> Any:
        return self.function(*arguments, **parameters)

    @property
    def configured_at(self) -> str:
        """kube-scheduler's name for the point."""
        return _CONFIGURED_AT.get(self.point, self.point)

    @property
    def measured_as(self) -> str:
        """The `extension_point` of kube-scheduler's metrics."""
        point = "unreserve" if self.point == "rollBack" else self.configured_at
        return point[0].upper() + point[1:]

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The keyword-only parameters, which `pluginConfig` sets."""
        parameters = inspect.signature(self.function).parameters
        return {name: each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}


def hook(
    point: Point,
    name: str | None = None,
    adapt: Callable[[Function], Function] | None = None,
    **options: Any,
) -> Callable[[Function], Hook]:
    return lambda function: Hook(
        name or function.__name__, point, adapt(function) if adapt else function, **options
    )


@overload
def scorer(function: Function, /) -> Hook: ...
@overload
def scorer(
    *,
    name: str | None = ...,
    range: tuple[float, float] | None = ...,
    ties: Ties | None = ...,
    per_node: bool = ...,
) -> Callable[[Function], Hook]: ...
def scorer(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    range: tuple[float, float] | None = None,
    ties: Ties | None = None,
    per_node: bool = False,
) -> Hook | Callable[[Function], Hook]:
    """Declares `function(pod, nodes, *, parameters)`, which returns a score for each node.

    Higher wins, and None skips. Scores are rescaled to 0-100 over the feasible nodes, or from
    `range` if there is one. With `per_node`, it takes one node and returns one score.
    """
    declare = hook("score", name, scoring_each_node if per_node else None, range=range, ties=ties)
    return declare if function is None else declare(function)


@overload
def node_filter(function: Function, /) -> Hook: ...
@overload
def node_filter(
    *,
    name: str | None = ...,
    local: bool = ...,
    first_reason_only: bool = ...,
    retry_on: Change = ...,
    retry_if: RetryIf | None = ...,
    per_node: bool = ...,
) -> Callable[[Function], Hook]: ...
def node_filter(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    local: bool = False,
    first_reason_only: bool = False,
    retry_on: Change = ANY_CHANGE,
    retry_if: RetryIf | None = None,
    per_node: bool = False,
) -> Hook | Callable[[Function], Hook]:
    """Declares `function(pod, nodes, *, parameters)`, which yields `(reason, rejected)` pairs.

    A pod that it keeps waiting is retried after the changes in `retry_on`. `local` promises that a
    node's verdict depends on that node alone, so the pod is retried only once a changed node
    passes. Otherwise `retry_if` can tell which changes to other pods matter. With `per_node`, it
    takes one node and returns a reason, or None to accept it.
    """
    declare = hook(
        "filter",
        name,
        filtering_each_node if per_node else None,
        local=local,
        first_reason_only=first_reason_only,
        retry_on=retry_on,
        retry_if=retry_if,
    )
    return declare if function is None else declare(function)


@dataclass(frozen=True)
class Plugin:
    """What a configuration can name."""

    name: str
    hooks: tuple[Hook, ...] = ()
    weight: int = 1
    other_points: tuple[str, ...] = ()
    """Extension points that it has in kube-scheduler and that need no hook here."""
    check: Callable[..., None] | None = None
    """Given the plugin's arguments, raises ValueError if they do not go together."""
    builtin: bool = True
    feeds: tuple[Feed, ...] = ()
    """Those that were loaded with it."""

    def extends(self, point: str) -> bool:
        return point in self.other_points or any(each.configured_at == point for each in self.hooks)
