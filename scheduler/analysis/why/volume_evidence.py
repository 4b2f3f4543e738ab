"""Describes rejections by the volume plugins, naming the claims and volumes."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from scheduler.analysis import phrases
from scheduler.analysis.why.case import Case, Describer, Evidence
from scheduler.model import kinds
from scheduler.model.storage import SELECTED_NODE, Volume
from scheduler.model.wording import listed
from scheduler.plugins import volume_restrictions, volume_zone
from scheduler.plugins.volume_binding import placement


def _volume_binding(case: Case) -> Iterator[Evidence]:
    for claim, volume in _bound_volumes(case):
        reach, cluster = volume.reach, case.nodes.cluster
        unreachable = ~placement.reaching(volume, cluster)
        translated = cluster.attachments.having(reach.plugin) & (
            reach.migrated_nodes != reach.nodes
        )
        for needed, where, note in (
            (reach.nodes, ~translated, ""),
            (reach.migrated_nodes, translated, f" where {reach.plugin} is migrated to CSI"),
        ):
            rule = f"claim {claim}, whose volume needs {phrases.node_selector(needed)}{note}"
            yield Evidence(rule, unreachable & where, partial(case.values, needed))
    claims = case.nodes.cluster.objects[kinds.CLAIM]
    unbound = [use.name for use in case.pod.claims if not claims[use.key].bound]
    promised = np.zeros(len(case.nodes), bool)
    for use in (each for each in case.pod.claims if not claims[each.key].bound):
        if (name := case.nodes.cluster.supply.selected_node(claims[use.key])) is not None:
            gone = "" if case.nodes.cluster.node(name) else ", which does not exist"
            rule = f"claim {use.name}, which is promised to the node {name}{gone}"
            finding = f"the claim's annotation {SELECTED_NODE} names another node"
            promised = promised | (elsewhere := case.nodes.names != name)
            yield Evidence(rule, elsewhere, _everywhere(finding))
    for reason, finding in (
        (placement.NO_VOLUME, "no free volume is in reach, and none can be made there"),
        (placement.NO_SPACE, "not enough free storage"),
    ):
        rule = f"a volume for claim {listed(unbound)}"
        yield Evidence(rule, case.rejected_for(reason) & ~promised, _everywhere(finding))


def _exclusive_claims(case: Case) -> Iterator[Evidence]:
    cluster = case.nodes.cluster
    for use in case.pod.claims:
        claim, table = cluster.objects[kinds.CLAIM].get(use.key), cluster.pod_table
        if claim and use in table.holders and "ReadWriteOncePod" in claim.access_modes:
            pods = table.pods(table.holders.slots(use))
            users = listed(sorted(pod.full_name for pod in pods))
            yield Evidence(
                f"claim {use.name}, which is ReadWriteOncePod",
                case.rejected_for(volume_restrictions.CLAIM_IN_USE),
                _everywhere(f"in use by {users}"),
            )


def _everywhere(finding: str) -> Callable[[int], str]:
    return lambda row: finding


def _volume_zones(case: Case) -> Iterator[Evidence]:
    for claim, volume in _bound_volumes(case):
        for key, allowed in volume_zone.zones_of(volume):
            rule = f"claim {claim}, whose volume is labelled {key}={volume.labels[key]}"
            yield Evidence(rule, ~case.nodes.selected(allowed), partial(case.value, key))


def _bound_volumes(case: Case) -> Iterator[tuple[str, Volume]]:
    objects = case.nodes.cluster.objects
    for use in case.pod.claims:
        claim = objects[kinds.CLAIM].get(use.key)
        if claim and (volume := objects[kinds.VOLUME].get(claim.volume)):
            yield use.name, volume


DESCRIBERS: dict[str, Describer] = {
    placement.NAME: _volume_binding,
    volume_restrictions.NAME: _exclusive_claims,
    volume_zone.NAME: _volume_zones,
}
