"""Nodes and pods as a bounded number of classes. Merging only ever makes packing easier."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scheduler.cluster.vectors import Mask, Numbers, Rows
from scheduler.policies.gpu_cards import WHOLE

MOST_NODE_CLASSES = 24
MOST_POD_CLASSES = 500


@dataclass(frozen=True)
class Supply:
    """A row for each class of nodes. The first resource is the one to allocate."""

    count: Numbers
    room: Numbers
    """By resource, the sum over its nodes."""
    largest: Numbers
    """By resource, the most room on one node."""
    cards: Numbers
    """By free milli, from 0 to a whole card, the number of cards."""


@dataclass(frozen=True)
class Demand:
    """A row for each kind of pod."""

    count: Numbers
    kept: Numbers
    """How many of them the policy must keep."""
    requests: Numbers
    """By resource."""
    cards: Numbers
    share: Numbers
    """The milli that it takes of each of those cards."""
    allowed: Mask
    """By class of nodes."""


@dataclass(frozen=True)
class PodClasses:
    """As `Demand`, with a row for each class. Counts are of its pod of average size."""

    count: Numbers
    kept: Numbers
    worth: Numbers
    """What it adds to the allocation."""
    requests: Numbers
    cards: Numbers
    share: Numbers
    most: Numbers
    """By class of nodes, how many could be there if it had no other pods."""


def group_nodes(room: Numbers, rules: Sequence[Mask]) -> Rows:
    """Each node's class, from its room by resource and the rules that let pods onto it."""
    features = np.column_stack([room / room.max(axis=0).clip(1), *rules])
    class_of = np.zeros(len(room), np.intp)
    for number, rows in enumerate(_groups(features, np.ones(len(room)), MOST_NODE_CLASSES)):
        class_of[rows] = number
    return class_of


def merge_nodes(class_of: Rows, room: Numbers, free_cards: Numbers) -> Supply:
    members = [class_of == number for number in range(class_of.max() + 1)]
    milli = free_cards.astype(np.intp)
    return Supply(
        count=np.bincount(class_of).astype(float),
        room=np.array([room[rows].sum(axis=0) for rows in members]),
        largest=np.array([room[rows].max(axis=0) for rows in members]),
        cards=np.array(
            [np.bincount(milli[m].ravel(), minlength=WHOLE + 1) for m in members], float
        ),
    )


def merge_pods(demand: Demand, supply: Supply) -> PodClasses:
    """A class has its members' total size, and for a unit of that needs the least that any does."""
    requests = demand.requests
    per_node = np.transpose([_times_within(largest, requests) for largest in supply.largest])
    per_node *= demand.allowed
    parts = requests / supply.room.sum(axis=0).clip(1)
    # A pod that wants none of the first resource is sized by what it wants most of.
    sizes = np.where(parts[:, 0] > 0, parts[:, 0], parts.max(axis=1))
    features = np.column_stack(
        [
            # These two would cost the most if they were mixed.
            100 * (parts[:, 0] > 0),
            100 * ~per_node.any(axis=1),
            4 * demand.share / WHOLE,
            parts / parts.sum(axis=1, keepdims=True),
            np.log(sizes) / 20,
            (per_node > 0) / 4,
        ]
    )

    def merged(rows: Rows) -> tuple[Numbers | float, ...]:
        count = demand.count[rows]
        relative = sizes[rows] / np.average(sizes[rows], weights=count)
        needs = requests[rows] / relative[:, None]
        return (
            count.sum(),
            min(demand.kept[rows] @ relative, count.sum()),
            needs[:, 0].max(),
            needs.min(axis=0),
            (demand.cards[rows] / relative).min(),
            demand.share[rows].min(),
            supply.count * per_node[rows].max(axis=0) * relative.max(),
        )

    groups = _groups(features, demand.count * sizes, MOST_POD_CLASSES)
    return PodClasses(*map(np.array, zip(*map(merged, groups))))


def _times_within(room: Numbers, requests: Numbers) -> Numbers:
    times: Numbers = np.where(requests > 0, room // requests.clip(1), np.inf).min(axis=1)
    return times


def _groups(features: Numbers, weights: Numbers, most: int) -> list[Rows]:
    """Up to `most` groups of like rows, found by halving the one with most weight times width."""
    features = features.round(9)

    def entry(rows: Rows) -> tuple[float, int, Rows, Mask]:
        own = features[rows]
        low, high = own.min(axis=0), own.max(axis=0)
        widest = (high - low).argmax()
        above = own[:, widest] > (low[widest] + high[widest]) / 2
        return -(high - low)[widest] * weights[rows].sum(), rows[0], rows, above

    heap = [entry(np.arange(len(features)))]
    while len(heap) < most and heap[0][0] < 0:
        _, _, rows, above = heapq.heappop(heap)
        heapq.heappush(heap, entry(rows[above]))
        heapq.heappush(heap, entry(rows[~above]))
    return [rows for _, _, rows, _ in heap]
