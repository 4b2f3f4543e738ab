"""Keeping a gang in one topology domain, and choosing that domain."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from scheduler.cluster.columns import MISSING
from scheduler.cluster.room import room_for
from scheduler.cluster.vectors import Mask, Numbers
from scheduler.cluster.view import ClusterView
from scheduler.framework.changes import POD_CHANGES, Change
from scheduler.framework.filtering import run_filters
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Rejections, hook
from scheduler.framework.profile import Profile
from scheduler.framework.reasons import Unresolvable
from scheduler.framework.trial import Room
from scheduler.model.pod import Pod
from scheduler.plugins.gang_scheduling.device_room import Want, device_room, wants_of

NAME = "GangScheduling"
OUTSIDE = "node(s) were outside the gang's topology domain"
NO_LABEL = "node(s) didn't have the gang's topology label"

Domain = tuple[str, str]
"""A label and its value."""
Needs = tuple[tuple[str, int], ...]

_MAX_SHAPES = 8


@hook("filter", NAME, skips_plain_pods=True, retry_on=Change.NODE_LABELS | Change.NODE_REMOVED)
def outside_its_domain(pod: Pod, nodes: Nodes) -> Rejections:
    gang, cluster = pod.spec.gang, nodes.cluster
    if gang is None:
        return
    if domain := cluster.gangs.domain(gang):
        key, value = domain
        code = cluster.nodes.label(key).code_of.get(value, -1)
        yield Unresolvable(OUTSIDE), nodes.codes(key) != code
    elif (group := cluster.gangs.group(gang)) and group.topology_key:
        yield Unresolvable(NO_LABEL), ~nodes.has_label(group.topology_key)


def least_room(members: Sequence[Pod], count: int, profile: Profile, *, evicting: bool) -> Room:
    """What the smallest `count` members would need if each had the smallest of every request."""
    sizes = {id(each.spec.requests): each for each in members}.values()
    steps = [step for step in profile.filters if step.hook.needs]
    needs = [
        {k: v for s in steps if s.hook.needs for k, v in s.hook.needs(pod, **s.arguments).items()}
        for pod in sizes
    ]
    least = tuple((name, min(each.get(name, 0) for each in needs)) for name in needs[0])
    return Room(least, count, max(each.priority for each in members) if evicting else None)


def domains_to_try(
    key: str, members: Sequence[Pod], room: Room, profile: Profile, cluster: ClusterView
) -> list[Domain]:
    """Those with room for every member, the tightest first, and then for the minimum.

    If none has that, the roomiest is returned, so that a message can say what is lacking.
    """
    column, usable = cluster.nodes.label(key), _open_to_some(members, profile, cluster)

    def by_domain(needs: Needs, wants: Sequence[Want]) -> Numbers:
        by_node = room_for(cluster, needs, room.evicting_below)
        by_node = np.minimum(by_node, device_room(wants, cluster)) * usable
        return np.bincount(column.codes, by_node, len(column.values)).astype(np.float64)

    wants = wants_of(members, cluster)
    totals = by_domain(room.needs, list(set(wants[0]).intersection(*set(wants))))
    # A small launcher must not make every domain look as if it could hold the workers.
    shares, spare = totals / room.pods, len(members) - room.pods
    shapes = Counter((id(pod.spec.requests), own) for pod, own in zip(members, wants))
    examples = {id(each.spec.requests): each for each in members}
    for (requests, own), count in shapes.most_common(_MAX_SHAPES):
        if count > spare:
            needs = least_room([examples[requests]], 1, profile, evicting=False).needs
            shares = np.minimum(shares, by_domain(needs, own) / (count - spare))
    domains = [
        (totals.item(code), value, shares.item(code))
        for code, value in enumerate(column.values)
        if code != MISSING and value is not None
    ]
    enough = [(total, value) for total, value, share in domains if share >= 1]
    ample = sorted(each for each in enough if each[0] >= len(members))
    rest = sorted((e for e in enough if e[0] < len(members)), key=lambda e: (-e[0], e[1]))
    if domains and not enough:
        return [(key, min(domains, key=lambda e: (-e[2], -e[0], e[1]))[1])]
    return [(key, value) for _, value in ample + rest]


def _open_to_some(members: Sequence[Pod], profile: Profile, cluster: ClusterView) -> Mask:
    """The nodes that the filters which ignore other pods leave to at least one member."""
    passing = POD_CHANGES | Change.DEVICES
    steps = [s for s in profile.builtin_filters if s.hook.local and not s.hook.retry_on & passing]
    open_to_some = np.zeros(len(cluster.nodes), bool)
    for member in {(id(each.spec), each.mounts): each for each in members}.values():
        open_to_some |= run_filters(steps, Nodes(cluster, member), [], with_nominees=False).passed
    return open_to_some
