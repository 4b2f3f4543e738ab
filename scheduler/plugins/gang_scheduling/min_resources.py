"""`minResources`: room for the members that the first ones will create."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from scheduler.cluster.gangs import requested_by
from scheduler.cluster.room import free
from scheduler.cluster.view import ClusterView
from scheduler.framework.reasons import Wait
from scheduler.model.gangs import Gang
from scheduler.model.pod import Pod
from scheduler.model.quantity import format_units
from scheduler.plugins.gang_scheduling.domains import Domain


def shortage(
    gang: Gang,
    domain: Domain | None,
    cluster: ClusterView,
    promise_seconds: float,
    evicting_below: int | None,
    victims: Collection[Pod],
) -> str:
    """Which resource the schedulable nodes have too little of, in all, or ""."""
    group = cluster.gangs.group(gang)
    if group is None or not group.min_resources:
        return ""
    usable = cluster.nodes.cordons.codes == 0
    if domain:
        column = cluster.nodes.label(domain[0])
        usable &= column.codes == column.code_of.get(domain[1], -1)
    promised, until = _promised(domain, cluster, promise_seconds)
    for resource, wanted in group.min_resources.items():
        if cluster.devices.class_serving(resource, cluster.release):
            continue
        room = int(np.sum(free(cluster, resource, evicting_below), where=usable))
        room += requested_by(victims, resource)
        text = f"minResources asks for {_amount(resource, wanted)} {resource}"
        if room < wanted:
            return f"{text}, and the nodes have {_amount(resource, room)} free"
        if room - promised[resource] < wanted:
            others = (
                f"gangs that have just started will take {_amount(resource, promised[resource])}"
            )
            return Wait(f"{text}, and {others} of the {_amount(resource, room)} free", until=until)
    return ""


def _promised(
    domain: Domain | None, cluster: ClusterView, seconds: float
) -> tuple[Counter[str], float]:
    """What gangs that have just started are yet to ask for, and when the first promise lapses.

    Otherwise two Spark drivers would both count on the same room for their executors.
    """
    promised, now = Counter[str](), cluster.clock()
    earliest = now
    for other, promise in cluster.gangs.promises(now - seconds):
        theirs = domain and cluster.gangs.domain(other)
        if not (domain and theirs and domain[0] == theirs[0] and domain != theirs):
            for resource, amount in promise.rest.items():
                promised[resource] += amount
            earliest = min(earliest, promise.since)
    return promised, earliest + seconds


def _amount(resource: str, amount: int) -> str:
    """Free memory is seldom a round figure, so it is cut to whole MiB."""
    return format_units(resource, amount if amount < 2**30 else amount - amount % 2**20)
