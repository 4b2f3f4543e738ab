"""Reads a trace's two tables in full, and warns of what would mislead."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar

import numpy as np

from scheduler.errors import InputError
from scheduler.lab.scenario import MAX_ARRIVALS
from scheduler.lab.trace.cells import read_node, read_pod
from scheduler.lab.trace.entries import Amounts, TraceNode, TracePod
from scheduler.lab.trace.layout import Layout
from scheduler.lab.trace.meanings import QUANTITY, Table
from scheduler.lab.trace.times import PodTimes
from scheduler.loader.formats.sheets import Row
from scheduler.loader.formats.tables import cell_text
from scheduler.model.wording import counted
from scheduler.policies.gpu_cards import WHOLE

logger = logging.getLogger(__name__)

MOST: dict[Table, int] = {"nodes": 100_000, "pods": MAX_ARRIVALS}

_Entry = TypeVar("_Entry", TraceNode, TracePod)


def read_nodes(layout: Layout) -> list[TraceNode]:
    by_name: dict[str, TraceNode] = {}
    for row, first, count in _entries(layout, read_node):
        for node in _copies(first, count):
            if by_name.setdefault(node.name, node) is not node:
                raise row.error(layout["name"].heading, f"{node.name} appears twice")
    return list(by_name.values())


def read_pods(layout: Layout, nodes: Sequence[TraceNode], *, timed: bool) -> list[TracePod]:
    times = PodTimes(layout) if timed or layout.duration_keys else None
    fits, read = _fitting(nodes, list(layout.resources)), list[tuple[TracePod, int]]()
    misfits: list[tuple[str, int]] = []
    for row, pod, count in _entries(layout, read_pod):
        read.append((pod, count))
        if times:
            times.add(row)
        if not fits(pod.cpu, pod.memory, pod.gpu, pod.resources, pod.models):
            misfits.append((row.where, count))
    if misfits:  # usually a sign of other units, or of a missing column
        logger.warning(
            "%s: no node has this pod's size and GPU model; %d pods can never be placed",
            *(misfits[0][0], sum(count for _, count in misfits)),
        )
    for i, (arrival, lifetime, from_start) in enumerate(times.timings() if times else ()):
        pod, count = read[i]
        if layout.duration_keys and lifetime < math.inf:
            shown = ((key, cell_text(lifetime)) for key in layout.duration_keys)
            pod = pod._replace(annotations=(*pod.annotations, *shown))
        if timed:
            pod = pod._replace(arrival=arrival, lifetime=lifetime, from_start=from_start)
        read[i] = pod, count
    pods = [each for pod, count in read for each in _copies(pod, count)]
    _warn_of_namesakes(layout.sheet.name, pods)
    _warn_of_mixed_limits(layout.sheet.name, pods)
    return pods


def match_resources(pods: Layout, nodes: Layout) -> None:
    """Leaves out of the pods' requests what the nodes do not list, or none could be placed."""
    for name, wanted in list(pods.resources.items()):
        unit, offered = wanted.meaning.unit, nodes.resources.get(name)
        word = f"resource_{unit}".rstrip("_") + f":{name}"
        if offered is None:
            del pods.resources[name]
            logger.warning(
                "%s: the nodes have no column %s, so the pods' requests for %s are left out",
                *(nodes.sheet.where, word, name),
            )
        elif "" in (units := {unit, offered.meaning.unit}) and units - {"", QUANTITY}:
            raise InputError(
                f"{nodes.sheet.where}: {offered.heading}: the pods have {word}; "
                "give a unit in both tables or in neither"
            )


def _entries(
    layout: Layout, read: Callable[[Row, Layout, str], _Entry]
) -> Iterator[tuple[Row, _Entry, int]]:
    """Each row with what it describes, and how many there are of that."""
    table, total = layout.table, 0
    too_many = f"a trace may have {MOST[table]:,} {table} at most"
    if len(layout.sheet) > MOST[table]:
        raise InputError(f"{layout.sheet.where}: has {len(layout.sheet):,} rows, and {too_many}")
    for i, row in enumerate(layout.rows()):
        count = row.whole(layout["count"].heading, 1)
        if (total := total + count) > MOST[table]:
            raise InputError(f"{row.where}: {too_many}")
        if count:
            yield row, read(row, layout, f"{table.removesuffix('s')}-{i}"), count
    if not total:
        raise InputError(f"{layout.sheet.where}: has no {table}")


def _copies(entry: _Entry, count: int) -> list[_Entry]:
    if count == 1:
        return [entry]
    digits = len(str(count - 1))
    return [entry._replace(name=f"{entry.name}-{i:0{digits}}") for i in range(count)]


def _fitting(
    nodes: Sequence[TraceNode], resources: Sequence[str]
) -> Callable[[int, float, int, Amounts, tuple[str, ...]], bool]:
    """Returns a test of whether any empty node could take a pod of this size and these models."""

    def further(amounts: Amounts) -> list[int]:
        by_name = dict(amounts)
        return [by_name.get(name, 0) for name in resources]

    kinds = {(n.model, (n.cpu, n.memory, n.cards * WHOLE, *further(n.resources))) for n in nodes}
    models = np.array([model for model, _ in kinds], object)
    rooms = np.array([room for _, room in kinds], float).T.copy()

    @cache
    def fits(cpu: int, memory: float, gpu: int, more: Amounts, allowed: tuple[str, ...]) -> bool:
        needs = np.array([cpu, memory, gpu, *further(more)], float)
        large_enough = (rooms >= needs[:, None]).all(axis=0)
        if allowed:
            return not set(allowed).isdisjoint(models[large_enough])
        return bool(large_enough.any())

    return fits


def _warn_of_namesakes(where: str, pods: Sequence[TracePod]) -> None:
    [((_, name), count)] = Counter((pod.namespace, pod.name) for pod in pods).most_common(1)
    if count > 1:
        logger.warning(
            "%s: %d pods are named %s; all are run, but placements list a name once",
            *(where, count, name),
        )


def _warn_of_mixed_limits(where: str, pods: Sequence[TracePod]) -> None:
    limits = dict.fromkeys((pod.namespace, pod.group, pod.max_per_node) for pod in pods)
    kinds = Counter((namespace, group) for namespace, group, _ in limits)
    if mixed := [group for (_, group), count in kinds.items() if count > 1]:
        logger.warning(
            "%s: the limit per node differs within %s, such as %s; "
            "a pod's limit holds when it is placed, and does not bind later pods",
            *(where, counted(len(mixed), "group"), mixed[0]),
        )
