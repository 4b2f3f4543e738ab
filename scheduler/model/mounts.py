"""The volumes of a pod that bear on where it can run."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.migration import InTreeDisk, translate_disk


class ClaimUse(Struct, frozen=True, gc=False):
    key: str
    ephemeral: bool = False

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]


class DiskUse(NamedTuple):
    """An inline disk that pods on one node may share only if none of them writes."""

    disk: tuple[str, ...]
    writes: bool


Mount = ClaimUse | DiskUse | InTreeDisk


def read_mounts(pod: wire.Pod) -> Iterator[Mount]:
    namespace = pod.metadata.namespace
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            yield ClaimUse(f"{namespace}/{volume.persistent_volume_claim.claim_name}")
        elif volume.ephemeral:
            yield ClaimUse(f"{namespace}/{pod.metadata.name}-{volume.name}", ephemeral=True)
        else:
            yield from _disk_uses(volume)
            if disk := translate_disk(volume, {}):
                context = f"converting volume({volume.name}) from inline to csi: "
                yield disk._replace(error=context + disk.error) if disk.error else disk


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
