"""The volumes of a pod that bear on where it can run."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.model import wire

CSI_DRIVER_OF = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}
"""The drivers that have taken over from the in-tree volume plugins."""


class ClaimUse(NamedTuple):
    key: str
    ephemeral: bool = False

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]


class DiskUse(NamedTuple):
    """An inline disk that pods on one node may share only if none of them writes."""

    disk: tuple[str, ...]
    writes: bool


class Attachable(NamedTuple):
    """A volume that counts towards a CSI driver's limit on a node."""

    driver: str
    handle: str


Mount = ClaimUse | DiskUse | Attachable


def read_mounts(pod: wire.Pod) -> Iterator[Mount]:
    namespace = pod.metadata.namespace
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            yield ClaimUse(f"{namespace}/{volume.persistent_volume_claim.claim_name}")
        elif volume.ephemeral:
            yield ClaimUse(f"{namespace}/{pod.metadata.name}-{volume.name}", ephemeral=True)
        else:
            yield from _disk_uses(volume)
            if attachable := in_tree_attachable(volume):
                yield attachable


def in_tree_attachable(source: wire.CloudDisks) -> Attachable | None:
    for plugin, disk in (
        ("aws-ebs", source.aws_elastic_block_store),
        ("azure-disk", source.azure_disk),
        ("cinder", source.cinder),
        ("gce-pd", source.gce_persistent_disk),
        ("portworx-volume", source.portworx_volume),
    ):
        if disk is not None:
            handle = disk.volume_id or disk.pd_name or disk.disk_uri
            return Attachable(CSI_DRIVER_OF[f"kubernetes.io/{plugin}"], handle)
    return None


def _disk_uses(volume: wire.PodVolume) -> Iterator[DiskUse]:
    if disk := volume.aws_elastic_block_store:
        yield DiskUse(("ebs", disk.volume_id), writes=True)
    elif disk := volume.gce_persistent_disk:
        yield DiskUse(("gce", disk.pd_name), not disk.read_only)
    elif disk := volume.iscsi:
        yield DiskUse(("iscsi", disk.iqn), not disk.read_only)
    elif disk := volume.rbd:
        for monitor in disk.monitors or ():
            yield DiskUse(("rbd", monitor, disk.pool, disk.image), not disk.read_only)
