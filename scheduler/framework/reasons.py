"""The kinds of reason that a plugin can give for turning a pod or a node down."""

import math
from typing import Any, Self


class Unresolvable(str):
    """A reason for rejecting a node that evicting its pods cannot resolve."""

    __slots__ = ()


Incurable = Unresolvable
"""Its other public name."""


class Fault(Unresolvable):
    """A reason that ends the attempt in a `SchedulerError`, if it is the first for some node."""

    __slots__ = ()


class Wait(str):
    """A reason that holds for some `seconds`, or `until` a time on the clock of `nodes.now`.

    The pod is tried again then. From `permit`, it keeps its node meanwhile, and that is the limit.
    """

    seconds: float | None
    until: float | None

    def __new__(
        cls, reason: str, *, seconds: float | None = None, until: float | None = None
    ) -> Self:
        times = [each for each in (seconds, until) if each is not None]
        if len(times) != 1 or not math.isfinite(times[0]):
            raise ValueError("Wait takes either seconds= or until=, as a finite number")
        wait = super().__new__(cls, reason)
        wait.seconds, wait.until = seconds, until
        return wait

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (str(self),), vars(self)

    def seconds_from(self, now: float) -> float:
        return float((self.seconds or 0) if self.until is None else self.until - now)


class PodRejectedError(Exception):
    """From a built-in pre-filter: no node can help this pod, for the reason given."""


class PodFaultError(Exception):
    """The pod's own rules cannot be evaluated. Its attempt ends in a `SchedulerError`."""
