"""What the engine's driver tells it. `at` is in seconds, on the same clock as `step`."""

from typing import Any

from msgspec import Struct

from scheduler.framework.profile import Profile
from scheduler.model.kinds import Kind, Unavailable
from scheduler.model.release import Release


class _Event(Struct, frozen=True):
    at: float


class ObjectChanged(_Event, frozen=True):
    kind: Kind[Any]
    key: str
    record: Any
    """None if the object is gone."""


class BindFailed(_Event, frozen=True):
    """The pod is known not to be bound. A bind in doubt must keep its reservation."""

    uid: str
    message: str


class EvictionFailed(_Event, frozen=True):
    uid: str
    """The preemptor's."""
    message: str


class ReleaseFailed(_Event, frozen=True):
    key: str
    """The resource claim's."""


class AvailabilityChanged(_Event, frozen=True):
    kind: Kind[Any]
    unavailable: Unavailable | None


class ProfileChanged(_Event, frozen=True):
    """It holds from the next decision on. Stateful plugins keep their state."""

    profile: Profile


class ReleaseChanged(_Event, frozen=True):
    release: Release


class FeedChanged(_Event, frozen=True):
    name: str
    value: Any
    """None if the last one has expired."""


class PreBindStarted(_Event, frozen=True):
    """From a driver whose hooks run beside the engine. No roll-back starts until they end."""

    uid: str


class PreBindEnded(_Event, frozen=True):
    uid: str


class LeadershipEnded(_Event, frozen=True):
    """The driver has dropped the effects that it had not carried out."""

    maybe_bound: frozenset[str] = frozenset()
    """The pods whose Binding was sent. Their roll-back waits for proof that it failed."""


Event = (
    ObjectChanged
    | BindFailed
    | EvictionFailed
    | ReleaseFailed
    | AvailabilityChanged
    | ProfileChanged
    | ReleaseChanged
    | FeedChanged
    | PreBindStarted
    | PreBindEnded
    | LeadershipEnded
)
