"""Compares a cluster's indexes with ones built from scratch. For tests and soaks: it is slow."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from scheduler.cluster.columns import Categories
from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.state import Cluster
from scheduler.cluster.storage_table import StorageTable
from scheduler.cluster.vectors import Rows
from scheduler.model import kinds
from scheduler.model.selectors import PodGroup
from scheduler.model.storage import Request


def check(cluster: Cluster) -> None:
    """Raises AssertionError, naming the index, if one has drifted."""
    fresh = Cluster()
    for kind in kinds.KINDS:
        for key, record in cluster.objects[kind].items():
            fresh.put_object(kind, key, record)
    for node in cluster.nodes.records:
        fresh.put_node(node)
    for pod in cluster.pods.values():
        fresh.put_pod(pod)
    for uid, assumed in cluster.assume_cache.by_pod.items():
        fresh.assume_cache.assume(uid, assumed)
    requests = {name: list(free.remembered) for name, free in cluster.supply.free.items()}
    for pod in cluster.nominated.values():
        fresh.nominate(pod, pod.node_name)
    in_use = list(cluster.groups), list(cluster.nodes.label_columns)
    kept, rebuilt = _contents(cluster, *in_use), _contents(fresh, *in_use)
    kept |= _storage(cluster, requests)
    rebuilt |= _storage(fresh, requests)
    for name, contents in kept.items():
        if contents != rebuilt[name]:
            raise AssertionError(f"{name} holds {contents}, but rebuilt it holds {rebuilt[name]}")


def _contents(
    cluster: Cluster, groups: Iterable[PodGroup], label_keys: Iterable[str]
) -> dict[str, object]:
    nodes = cluster.nodes
    cluster.attachments.refresh()
    contents: dict[str, object] = {
        "rows": nodes.row_of,
        "pods by node": {name: {p.uid: p for p in cluster.pods_on(name)} for name in nodes.row_of},
        "taints": _decoded(nodes.taints),
        "cordons": _decoded(nodes.cordons),
        "image sizes": set(nodes.image_sizes),
        "labels": {key: _decoded(nodes.label(key)) for key in label_keys},
        "groups": {group: cluster.groups.tally(group).as_dict() for group in groups},
        "pod table": _listed(cluster.pod_table),
        "nominees": _listed(cluster.nominees),
        "requests below each priority": {
            (priority, resource): cluster.requested_below(priority + 1, resource).tolist()
            for priority in {pod.priority for pod in cluster.pods.values()}
            for resource in cluster.requested.resources()
        },
        "budgets": _budgets_by_pod(cluster),
        "gangs": {gang: {p.uid for p in cluster.gangs.placed(gang)} for gang in cluster.gangs},
        "devices": _devices(cluster),
    }
    for name, columns in (
        ("allocatable", nodes.allocatable),
        ("requested", cluster.requested),
        ("scored requests", cluster.scored_requests),
        ("attached", cluster.attachments.counts),
        ("shared volumes", cluster.attachments.shared),
        ("attach limits", cluster.attachments.limits),
        ("CSI traits", cluster.attachments.traits),
    ):
        contents[name] = {r: columns.vector(r, len(nodes)).tolist() for r in columns.resources()}
    for name, tallies in (
        ("images", nodes.images),
        ("carried terms", cluster.carried.tallies),
    ):
        contents[name] = {key: tally.as_dict() for key, tally in tallies.items()}
    return contents


def _storage(
    cluster: Cluster, requests: Mapping[str, Iterable[tuple[Request, ...]]]
) -> dict[str, object]:
    attachments, supply, slot_of = cluster.attachments, cluster.supply, cluster.pod_table.slot_of
    return {
        "volumes in use": attachments.users.as_dict(),
        "volumes freed": {
            driver: {uid: attachments.freed_by(driver)[slot] for uid, slot in slot_of.items()}
            for driver in attachments.counts.resources()
        },
        "attach sources": {kind.name: each.as_dict() for kind, each in attachments.readers.items()},
        "attachments": {n: set(cluster.objects.attachments_of(n)) for n in cluster.nodes.row_of},
        "claimed volumes": supply.claimed.as_dict(),
        "free volumes": {
            name: _chosen(free, requests.get(name, ())) for name, free in supply.free.items()
        },
        "capacities": {
            name: (_chosen(each, [(None,)]), each.available().tolist())
            for name, each in supply.capacities.items()
        },
    }


def _devices(cluster: Cluster) -> object:
    devices, classes = cluster.devices, cluster.objects[kinds.DEVICE_CLASS]
    counts = {key: devices.counts(devices.selection(e.selectors)) for key, e in classes.items()}
    devices.inventory.refresh()
    pools = [[(p.slices, p.taken) for p in each] for each in devices.inventory.by_row]
    free = {key: (each.free.tolist(), each.total.tolist()) for key, each in counts.items()}
    return devices.inventory.holders, pools, free


def _chosen(table: StorageTable[Any, Any], asked: Iterable[tuple[Any, ...]]) -> object:
    choices = (slots for requests in asked for slots in table.choose(requests))
    records = {key: table.records[slot] for key, slot in table.slot_of.items()}
    return records, [[table.records[slot] for slot in slots] for slots in choices]


def _listed(table: PodTable) -> object:
    def uids(slots: Rows) -> set[str]:
        return {pod.uid for pod in table.pods(slots)}

    columns = {
        pod.uid: (
            pod,
            table.rows[slot],
            table.priorities[slot],
            np.nan_to_num(table.start_times[slot], nan=-1),
            {
                resource: table.requests(resource, np.array([slot]))[0]
                for resource in ("cpu", *pod.requests)
            },
        )
        for slot, pod in enumerate(table.records)
        if pod
    }
    holders = {key: uids(table.holders.slots(key)) for key in table.holders}
    anti_affinity = {term: uids(table.anti_affinity.slots(term)) for term in table.anti_affinity}
    return columns, holders, anti_affinity


def _budgets_by_pod(cluster: Cluster) -> set[tuple[str, str]]:
    slots = np.array(list(cluster.pod_table.slot_of.values()), np.intp)
    pods, (pod_of, budget_of, budgets) = (
        cluster.pod_table.pods(slots),
        cluster.budgets.selecting(slots),
    )
    return {(pods[pod].uid, budgets[budget].key) for pod, budget in zip(pod_of, budget_of)}


def _decoded(column: Categories[Any]) -> object:
    by_row = [column.values[code] for code in column.codes]
    return by_row, set(column.code_of), column.complete, column.distinct
