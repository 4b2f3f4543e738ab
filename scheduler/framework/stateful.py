"""Plugins that keep state of their own, in step with the pods on the nodes."""

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import wraps
from threading import get_ident
from typing import Any, ClassVar, Self, TypedDict, Unpack, cast

from scheduler.cluster.state import Cluster
from scheduler.errors import InputError
from scheduler.framework.changes import ANY_CHANGE, Change
from scheduler.framework.extension_points import (
    CHANGES_FOR_POST_FILTER,
    each_pod,
    ignoring_nodes,
    takes_nodes,
)
from scheduler.framework.failures import describe_failure_in
from scheduler.framework.helper_methods import FIRST_METHODS, caller_of, is_used, methods_of
from scheduler.framework.hook_names import ALL_METHODS, METHODS, method_meant
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.plugin import HOOK_TIMEOUT_SECONDS, Function, Hook, Point, RetryIf, Ties
from scheduler.framework.what_if import WhatIf
from scheduler.model.pod import Pod

_OPTIONS_OF: dict[Point, dict[str, Any]] = {
    "queueSort": {"group_by": each_pod},
    "preEnqueue": {"retry_on": ANY_CHANGE},
    "preFilter": {"retry_on": ANY_CHANGE},
    "filter": {
        "retry_on": ANY_CHANGE,
        "retry_if": None,
        "local": False,
        "first_reason_only": False,
    },
    "postFilter": {"retry_on": CHANGES_FOR_POST_FILTER},
    "score": {"range": None, "ties": None},
    "preBind": {"timeout": HOOK_TIMEOUT_SECONDS},
    "postBind": {"timeout": HOOK_TIMEOUT_SECONDS},
}
"""With their defaults."""


class _Options(TypedDict, total=False):
    range: tuple[float, float] | None
    ties: Ties | None
    local: bool
    first_reason_only: bool
    retry_on: Change
    retry_if: RetryIf | None
    group_by: Callable[[Pod], Hashable]
    timeout: float


class Stateful:
    """A subclass is a plugin. Besides `reserve`, `release` and `annotate`, it can have a method for
    each decorator: `filter` for `@node_filter`, `score` for `@scorer`, and the rest by their names.

    The decorators' options go in the class statement: `class Mine(Stateful, range=(0, 1))`. A
    scheduler makes one instance, with no arguments, when it first needs it.
    """

    _hooks: ClassVar[tuple[Hook, ...]] = ()
    _name: ClassVar[str]
    _options: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, *, name: str | None = None, **options: Unpack[_Options]) -> None:
        name = cls._name = name or cls.__name__
        cls._options = {**cls._options, **options}
        _refuse_misspellings(cls, options)
        try:
            inspect.signature(cls).bind()
        except TypeError:
            raise InputError(
                f"plugin {name}: __init__ takes no arguments; its methods take the parameters"
            ) from None
        own = [m for m in ALL_METHODS if _defines(cls, m) and not _is_helper(cls, m)]
        # Every plugin annotates, so that its instance is made at the first decision.
        methods = [each for each in METHODS if each in own or each == "annotate"]
        cls._hooks = tuple(_hook_of(cls, each) for each in methods) if own else ()

    @classmethod
    def of(cls, nodes: Nodes | Node) -> Self:
        """The instance, for another plugin to read."""
        cluster = cast(Cluster, nodes.cluster)  # the framework's own, to register a follower
        if cls not in cluster.followers:
            cluster.follow(cls, _Keeper(cls(), cluster))
        keeper = cast(_Keeper, cluster.followers[cls])
        if isinstance(nodes, Nodes):
            keeper.imagine(nodes.what_ifs)
        elif keeper.thread == get_ident():  # an async hook must not disturb a decision
            keeper.imagine(())
        return cast(Self, keeper.instance)

    def annotate(self, pod: Pod, node: Node) -> Mapping[str, str] | None:
        """The pod is about to be reserved on this node. Change no state here."""
        return None

    def reserve(self, pod: Pod, node: Node) -> None:
        """The pod now counts on this node, whoever placed it and whenever."""

    def release(self, pod: Pod, node: Node) -> None:
        """Undoes `reserve`, and is given the same pod."""


def _refuse_misspellings(cls: type[Stateful], options: Iterable[str]) -> None:
    for option in options:
        if option not in _Options.__annotations__:
            raise InputError(f"plugin {cls._name}: a Stateful class has no option {option}")
    defined = [each for each in ALL_METHODS if _defines(cls, each)]
    for name, value in vars(cls).items():
        if isinstance(value, Hook):
            raise InputError(f"plugin {cls._name}: {name}: a method takes no decorator")
    classes = _with_bases(cls)
    for name, function in methods_of([c for c in classes if c.__module__ == cls.__module__]):
        if name in ("reserve", "release") and inspect.iscoroutinefunction(function):
            raise InputError(
                f"plugin {cls._name}: {name}: only pre_bind and post_bind may be async"
            )
        if name.startswith("_") or name in defined:
            continue
        if (meant := method_meant(name, defined)) and not is_used(name, classes):
            also = ", or roll_back" if meant == "release" else ""
            raise InputError(
                f"plugin {cls._name}: nothing calls {name}; did you mean {meant}{also}? "
                f"If it is no hook, name it _{name}"
            )


def _is_helper(cls: type[Stateful], method: str) -> bool:
    caller = method not in FIRST_METHODS and caller_of(method, _with_bases(cls))
    if caller:
        text = f"plugin {cls._name}: {method} is taken for a helper of {caller}, not for a hook"
        warnings.warn(text, stacklevel=1)
    return bool(caller)


def _with_bases(cls: type[Stateful]) -> list[type]:
    return [each for each in cls.__mro__ if each not in Stateful.__mro__]


def _defines(cls: type[Stateful], method: str) -> bool:
    value = getattr(cls, method, None)
    return callable(value) and value is not getattr(Stateful, method, None)


def _hook_of(cls: type[Stateful], method: str) -> Hook:
    point, function = METHODS[method], getattr(cls, method)
    if point == "queueSort" and not takes_nodes(function, pod_at=1):
        function = ignoring_nodes(function)
    defaults = _OPTIONS_OF.get(point, {})
    options = {option: cls._options.get(option, default) for option, default in defaults.items()}
    return Hook(cls._name, point, _on_the_instance(cls, function), **options)


def _on_the_instance(cls: type[Stateful], method: Function) -> Function:
    @wraps(method)
    def call(pod: Pod, nodes: Nodes | Node, **parameters: Any) -> Any:
        return method(cls.of(nodes), pod, nodes, **parameters)

    parameters = list(inspect.signature(method).parameters.values())
    call.__signature__ = inspect.Signature(parameters[1:])  # type: ignore[attr-defined]
    return call


class _Keeper:
    """Calls an instance's `reserve` and `release`.

    A user's state cannot be read through a what-if as the cluster's can. So it is changed to match
    one, and changed back before anything else reads or changes it.
    """

    def __init__(self, instance: Stateful, cluster: Cluster) -> None:
        self.instance, self._cluster = instance, cluster
        self.thread = get_ident()
        self._reserved: dict[str, Pod] = {}
        self._imagined: dict[str, tuple[Pod, float]] = {}

    def count(self, pods: Iterable[Pod], sign: int) -> None:
        self.imagine(())
        for pod in pods:
            self._count(pod, sign)

    def imagine(self, what_ifs: tuple[WhatIf, ...]) -> None:
        if not what_ifs and not self._imagined:
            return
        wanted = {
            pod.uid: (pod, sign)
            for each in what_ifs
            for pod, sign in zip(each.listed.pods, each.listed.signs.tolist())
            if sign
        }
        for uid, (pod, sign) in reversed(self._imagined.items()):
            if wanted.get(uid) != (pod, sign):
                self._count(pod, -sign)
        for uid, (pod, sign) in wanted.items():
            if self._imagined.get(uid) != (pod, sign):
                self._count(pod, sign)
        self._imagined = wanted

    def _count(self, pod: Pod, sign: float) -> None:
        """One pod on which a hook fails must not stop the rest, so it is reported and left out."""
        if sign > 0:
            self._reserved[pod.uid] = pod
        elif pod.uid in self._reserved:
            pod = self._reserved.pop(pod.uid)
        else:
            return
        cluster = self._cluster
        point, method = ("Reserve", "reserve") if sign > 0 else ("Unreserve", "release")
        hook = getattr(self.instance, method)
        try:
            said = hook(pod, Node(Nodes(cluster, pod), cluster.nodes.row_of[pod.node_name], {}))
            if sign > 0 and isinstance(said, str):
                text = "reserve cannot refuse a pod, and its result is unused; try_reserve can"
                warnings.warn(f"plugin {self.instance._name}: {text}", stacklevel=1)
        except (Exception, SystemExit) as error:
            self._reserved.pop(pod.uid, None)
            cause = f"{method} of {pod.full_name}: {describe_failure_in(hook, error)}"
            cluster.meter.plugin_failed(self.instance._name, point, cause)
