"""Plugins that keep state of their own, in step with the pods on the nodes."""

import inspect
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import wraps
from typing import Any, ClassVar, Self, TypedDict, Unpack, cast

from scheduler.cluster.state import Cluster
from scheduler.errors import InputError
from scheduler.framework.changes import ANY_CHANGE, Change
from scheduler.framework.failures import describe_failure_in
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.plugin import Function, Hook, RetryIf, Ties
from scheduler.framework.what_if import WhatIf
from scheduler.model.pod import Pod

_METHODS = ("filter", "score", "annotate", "reserve", "release")


class _Options(TypedDict, total=False):
    range: tuple[float, float] | None
    ties: Ties | None
    local: bool
    first_reason_only: bool
    retry_on: Change
    retry_if: RetryIf | None


class Stateful:
    """A subclass is a plugin, with any of these methods besides `reserve` and `release`:

    - `filter(self, pod, nodes, *, parameters)`, as a `@node_filter`
    - `score(self, pod, nodes, *, parameters)`, as a `@scorer`
    - `annotate(self, pod, node, *, parameters)`, which returns annotations to bind the pod with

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
        hooks = [Hook(name, "annotate", _on_the_instance(cls, "annotate"))]
        filtering = dict(cls._options)
        scoring = {option: filtering.pop(option, None) for option in ("range", "ties")}
        if hasattr(cls, "filter"):
            filtering.setdefault("retry_on", ANY_CHANGE)
            hooks.append(Hook(name, "filter", _on_the_instance(cls, "filter"), **filtering))
        if hasattr(cls, "score"):
            hooks.append(Hook(name, "score", _on_the_instance(cls, "score"), **scoring))
        cls._hooks = tuple(hooks)

    @classmethod
    def of(cls, nodes: Nodes | Node) -> Self:
        """The instance, for another plugin to read."""
        cluster = cast(Cluster, nodes.cluster)  # the framework's own, to register a follower
        if cls not in cluster.followers:
            cluster.follow(cls, _Keeper(cls(), cluster))
        keeper = cast(_Keeper, cluster.followers[cls])
        keeper.imagine(nodes.what_ifs if isinstance(nodes, Nodes) else ())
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
    absent = [m for m in _METHODS if getattr(cls, m, None) is getattr(Stateful, m, None)]
    for name, value in vars(cls).items():
        if isinstance(value, Hook):
            raise InputError(f"plugin {cls._name}: {name}: a method takes no decorator")
        meant = get_close_matches(name, absent, 1, 0.8) if inspect.isfunction(value) else []
        if meant and not name.startswith("_"):
            raise InputError(f"plugin {cls._name}: nothing calls {name}; did you mean {meant[0]}?")


def _on_the_instance(cls: type[Stateful], name: str) -> Function:
    method = getattr(cls, name)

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
            hook(pod, Node(Nodes(cluster, pod), cluster.nodes.row_of[pod.node_name], {}))
        except (Exception, SystemExit) as error:
            self._reserved.pop(pod.uid, None)
            cause = f"{method} of {pod.full_name}: {describe_failure_in(hook, error)}"
            cluster.meter.plugin_failed(self.instance._name, point, cause)
