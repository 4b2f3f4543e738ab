"""Makes another trace like a given one, so that each seed of a replay is a repetition.

This is a local block bootstrap. The trace's time is cut into equal windows, and each takes the
arrivals of a window near it. Bursts stay whole, and the load rises and falls as it did.
"""

import math
from collections.abc import Iterator, Sequence
from random import Random

from scheduler.lab.scenario import TimedPod, Timing, copy_of

FEWEST_ARRIVALS = 100
_REACH = 2
"""A window takes its own arrivals, or those of one this many windows away at most."""
_FEWEST_BUSY_WINDOWS = 8


def can_be_resampled(times: Sequence[Timing]) -> bool:
    return sum(not each.from_start for each in times) >= FEWEST_ARRIVALS


def resampled(pods: Sequence[TimedPod], random: Random) -> list[TimedPod]:
    """The pods that run from the start stay. A trace that is too short comes back as it is."""
    if not can_be_resampled([times for _, times in pods]):
        return list(pods)
    drawn = [(pod, times) for pod, times in pods if times.from_start]
    seen: set[str] = set()
    for pod, times in _draw([each for each in pods if not each[1].from_start], random):
        drawn.append((copy_of(pod, len(drawn)) if pod.uid in seen else pod, times))
        seen.add(pod.uid)
    return drawn


def _draw(pods: Sequence[TimedPod], random: Random) -> Iterator[TimedPod]:
    arrivals = [times.arrival for _, times in pods]
    first, count = min(arrivals), math.isqrt(len(pods))
    length = (max(arrivals) - first) / count
    windows: list[list[TimedPod]] = [[] for _ in range(count)]
    for each, arrival in zip(pods, arrivals):
        windows[min(int((arrival - first) / (length or 1)), count - 1)].append(each)

    if len(pods) ** 2 / sum(len(window) ** 2 for window in windows) < _FEWEST_BUSY_WINDOWS:
        # Repeating or dropping one of a few bursts would make quite another workload.
        for window in windows:
            for (_, slot), (pod, times) in zip(
                window, random.choices(window or pods, k=len(window))
            ):
                yield pod, times._replace(arrival=slot.arrival)
        return
    for target in range(count):
        # Reflected at both ends, so that every window is drawn once on average.
        near = target + random.randint(-_REACH, _REACH)
        source = min(max(near, -1 - near), 2 * count - 1 - near)
        for pod, times in windows[source]:
            yield (
                pod,
                times._replace(arrival=max(times.arrival + (target - source) * length, first)),
            )
