"""Outside data: the function that fetches it, and how hooks read its latest value."""

import inspect
import math
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np

from scheduler.cluster.vectors import Numbers, frozen
from scheduler.errors import InputError
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import NodeObject

_PERIODS_UNTIL_STALE = 3

Fetch = Callable[[], Any]


@dataclass(frozen=True, eq=False)
class Feed:
    """Public: `of` and `by_node`. The value is kept in the cluster, so engines share nothing."""

    name: str
    function: Fetch
    every: float
    expires: float
    timeout: float

    def __call__(self) -> Any:
        return self.function()

    def of(self, nodes: Nodes | NodeObject) -> Any:
        """The latest value, or None if there is none yet or it has expired."""
        if self.name not in nodes.cluster.feeds:
            raise LookupError(
                f"nothing refreshes the feed {self.name}; import it at the top of the plugin's "
                "file, or list it among the plugins"
            )
        return nodes.cluster.feeds[self.name]

    @overload
    def by_node(self, nodes: Nodes, default: float) -> Numbers: ...
    @overload
    def by_node(self, nodes: NodeObject, default: float) -> float: ...
    def by_node(self, nodes: Nodes | NodeObject, default: float) -> Numbers | float:
        """Each node's number in a dict by node name, or `default` where there is none."""
        by_name = self.of(nodes)
        if not isinstance(by_name, Mapping | None):
            raise TypeError(f"the feed {self.name} is not a dict by node name: {by_name!r:.80}")

        def number(name: str) -> float:
            value = by_name.get(name) if by_name else None
            return float(default if value is None or math.isnan(float(value)) else value)

        if isinstance(nodes, NodeObject):
            return number(nodes.name)
        table = nodes.cluster.nodes
        latest = table.derived(("feed", self.name, repr(default)), dict[int, Numbers])
        if (update := nodes.cluster.feed_updates) not in latest:
            if by_name and table.row_of.keys().isdisjoint(by_name):
                key = next(iter(by_name))
                warnings.warn(
                    f"the feed {self.name} has no node's name, only keys like {key!r}", stacklevel=2
                )
            latest.clear()
            latest[update] = frozen(np.array([number(each.name) for each in table.records]))
        return frozen(nodes.pick(latest[update]))


@overload
def feed(function: Fetch, /) -> Feed: ...
@overload
def feed(
    *, every: float = ..., expires: float | None = ..., timeout: float = ..., name: str | None = ...
) -> Callable[[Fetch], Feed]: ...
def feed(
    function: Fetch | None = None,
    /,
    *,
    every: float = 30,
    expires: float | None = None,
    timeout: float = 60,
    name: str | None = None,
) -> Feed | Callable[[Fetch], Feed]:
    """Declares `function()`, plain or async, which fetches data from outside the cluster.

    It is called `every` so many seconds, apart from decisions, and has failed after `timeout`.
    A value `expires` after three periods, unless that is given.
    """

    def declare(function: Fetch) -> Feed:
        if not callable(function):
            raise InputError(f"@feed takes its options by keyword, as in every={function!r}")
        own_name = name or function.__name__
        try:
            inspect.signature(function).bind()
        except TypeError:
            raise InputError(f"feed {own_name} must take no arguments") from None
        for option, seconds in (("every", every), ("timeout", timeout)):
            if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
                raise InputError(f"feed {own_name}: {option} must be a number of seconds above 0")
        lifetime = _PERIODS_UNTIL_STALE * every if expires is None else expires
        if not (isinstance(lifetime, int | float) and lifetime > every):
            raise InputError(f"feed {own_name}: expires must be more seconds than every")
        return Feed(own_name, function, every, lifetime, timeout)

    return declare if function is None else declare(function)


def is_unchanged(old: Any, new: Any) -> bool:
    """False when in doubt: a fetch may refill the dict that it gave before, or give an array."""
    try:
        return bool(old == new) and (old is not new or isinstance(new, str | int | float | None))
    except Exception:
        return False


class Series(NamedTuple):
    """A feed's values in a simulation. Each holds from its time until the next."""

    times: Sequence[float]
    """Seconds since the start, in rising order."""
    values: Sequence[Any]
    file: str | None = None


def refuse_unknown_feeds(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            listed = f"; they have {', '.join(known)}" if known else ""
            raise InputError(f"no plugin has a feed {name}{listed}")


def warnings_for_one_moment(series: Mapping[str, Series]) -> list[str]:
    """For a question or a fill, which do not play a series through."""
    return [
        f"The feed {name} has later values than that at time 0. Only a replay plays them all."
        for name, each in series.items()
        if each.times[-1] > 0
    ]
