"""VolumeZone: a volume that is labelled with a zone or region keeps its pod there."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework.changes import Change
from scheduler.framework.claims import STORAGE_CHANGES, claim_of
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, hook, node_filter
from scheduler.framework.reasons import PodRejectedError, Unresolvable
from scheduler.model import kinds
from scheduler.model.migration import BETA_REGION, BETA_ZONE, REGION, ZONE_SEPARATOR
from scheduler.model.node_rules import ZONE, NodeSelector
from scheduler.model.pod import Pod
from scheduler.model.selectors import Requirement, Selector
from scheduler.model.storage import Volume

NAME = "VolumeZone"
OTHER_ZONE = Unresolvable("node(s) had no available volume zone")

_CURRENT_KEY_OF = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}
_UNLABELLED = Selector.of(Requirement(key, "DoesNotExist") for key in _CURRENT_KEY_OF)


@hook("preFilter", NAME, retry_on=STORAGE_CHANGES)
def volumes_exist(pod: Pod, nodes: Nodes) -> None:
    if pod.mounts:
        list(_volumes(pod, nodes))


@node_filter(name=NAME, local=True, retry_on=STORAGE_CHANGES | Change.NODE_LABELS)
def other_zones(pod: Pod, nodes: Nodes) -> Rejections:
    if not pod.mounts:
        return
    try:
        volumes = list(_volumes(pod, nodes))
    except PodRejectedError as rejection:  # with the pre-filter disabled
        yield Unresolvable(rejection), np.ones(len(nodes), bool)
        return
    for volume in volumes:
        for _, allowed in zones_of(volume):
            yield OTHER_ZONE, ~nodes.selected(allowed)


def zones_of(volume: Volume) -> Iterator[tuple[str, NodeSelector]]:
    """Each of its zone and region labels, and the nodes which that label allows."""
    for key, current_key in _CURRENT_KEY_OF.items():
        zones = tuple(zone.strip() for zone in volume.labels.get(key, "").split(ZONE_SEPARATOR))
        if all(zones):
            by_key = (Requirement(key, "In", zones),)
            by_current = (Requirement(key, "DoesNotExist"), Requirement(current_key, "In", zones))
            yield key, NodeSelector((_UNLABELLED, Selector(by_key), Selector(by_current)))


def _volumes(pod: Pod, nodes: Nodes) -> Iterator[Volume]:
    objects = nodes.cluster.objects
    for claim in (claim_of(use, nodes) for use in pod.claims if not use.ephemeral):
        storage_class = objects[kinds.STORAGE_CLASS].get(claim.storage_class)
        if claim.volume in objects[kinds.VOLUME]:
            yield objects[kinds.VOLUME][claim.volume]
        elif claim.volume:
            raise PodRejectedError(f'persistentvolume "{claim.volume}" not found')
        elif not claim.storage_class:
            raise PodRejectedError("PersistentVolumeClaim had no pv name and storageClass name")
        elif storage_class is None:
            raise PodRejectedError(f'storageclass.storage.k8s.io "{claim.storage_class}" not found')
        elif not storage_class.waits_for_pod:
            raise PodRejectedError("PersistentVolume had no name")


PLUGIN = Plugin(NAME, (volumes_exist, other_zones))
