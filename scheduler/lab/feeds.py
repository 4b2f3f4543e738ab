"""The outside data of a comparison: for the results, and for the keys of its saved runs."""

import pickle
from collections.abc import Mapping
from hashlib import blake2b

from msgspec import Struct

from scheduler.errors import InputError
from scheduler.framework.feeds import Series


class FeedUsed(Struct, frozen=True):
    """An entry of `feeds` in `results.json`."""

    file: str | None
    values: int
    digest: str
    """Of the times and values. It is part of the key of each run that has the feed."""


def describe_feeds(series: Mapping[str, Series]) -> dict[str, FeedUsed]:
    used = {}
    for name, (times, values, file) in series.items():
        try:
            data = pickle.dumps((times, values))
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise InputError(f"feed {name}: must be plain data: {error}") from None
        used[name] = FeedUsed(file, len(values), blake2b(data, digest_size=12).hexdigest())
    return used


def warnings_for_a_replay(series: Mapping[str, Series], first_arrival: float) -> list[str]:
    """Of series that seem to be on another clock than the pods."""
    return [
        f"The feed {name} has values from {times[0]:.0f} s to {times[-1]:.0f} s, "
        f"and the first pod arrives at {first_arrival:.0f} s."
        for name, (times, _, _) in series.items()
        if first_arrival < times[0] or times[0] < times[-1] < first_arrival
    ]
