"""CSI migration: translates an in-tree volume for the CSI driver that replaces its plugin."""

import re
from typing import NamedTuple

from msgspec import Struct, structs

from scheduler.model import wire
from scheduler.model.node_rules import ZONE
from scheduler.model.selectors import Labels

REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR = "__"

_AWS_EBS = "kubernetes.io/aws-ebs"
_AZURE_DISK = "kubernetes.io/azure-disk"
_CINDER = "kubernetes.io/cinder"
_GCE_PD = "kubernetes.io/gce-pd"
PORTWORX = "kubernetes.io/portworx-volume"

CSI_DRIVER_OF = {
    _AWS_EBS: "ebs.csi.aws.com",
    _AZURE_DISK: "disk.csi.azure.com",
    _CINDER: "cinder.csi.openstack.org",
    _GCE_PD: "pd.csi.storage.gke.io",
    PORTWORX: "pxd.portworx.com",
}
"""kube-scheduler does not translate the other two migrated plugins, Azure File and vSphere."""
_CSI_ZONE_OF = {
    _AWS_EBS: "topology.ebs.csi.aws.com/zone",
    _CINDER: "topology.cinder.csi.openstack.org/zone",
    _GCE_PD: "topology.gke.io/zone",
}
_EBS_URL = re.compile(r"aws://[^/?#]*/+(vol-[^/?#]*)/*(?:[?#].*)?")


class Attachable(Struct, frozen=True, gc=False):
    """A volume that counts towards a CSI driver's limit on a node."""

    driver: str
    handle: str


class InTreeDisk(NamedTuple):
    plugin: str
    attachable: Attachable | None
    error: str = ""
    """Why it has no translation, in kube-scheduler's words."""


class _UntranslatableError(Exception):
    pass


def translate_disk(source: wire.CloudDisks, labels: Labels) -> InTreeDisk | None:
    """`labels` are the PersistentVolume's. An inline volume has none."""
    for plugin, disk in (
        (_AWS_EBS, source.aws_elastic_block_store),
        (_AZURE_DISK, source.azure_disk),
        (_CINDER, source.cinder),
        (_GCE_PD, source.gce_persistent_disk),
        (PORTWORX, source.portworx_volume),
    ):
        if disk is not None:
            try:
                handle = _handle(plugin, disk, labels)
            except _UntranslatableError as error:
                return InTreeDisk(plugin, None, str(error))
            return InTreeDisk(plugin, Attachable(CSI_DRIVER_OF[plugin], handle))
    return None


def translate_affinity(
    plugin: str, required: wire.NodeSelector | None, labels: Labels
) -> wire.NodeSelector | None:
    """Restates a volume's zones, from its node affinity or labels, in the CSI driver's label."""
    csi_zone = _CSI_ZONE_OF.get(plugin)
    if csi_zone is None:
        return required
    terms = (required.node_selector_terms if required else None) or ()
    expressions = [each for term in terms for each in term.match_expressions]
    keys = [each.key for each in expressions]
    zone = next((key for used in (keys, labels) for key in (ZONE, BETA_ZONE) if key in used), ZONE)
    replacements = {zone: csi_zone} | ({BETA_REGION: REGION} if zone == BETA_ZONE else {})
    renamed = {e.key: replacements[e.key] for e in expressions if e.key in replacements if e.values}
    labelled = tuple(filter(None, map(str.strip, labels.get(zone, "").split(ZONE_SEPARATOR))))
    added = (wire.Expression(csi_zone, "In", labelled),) if labelled and zone not in renamed else ()
    if not renamed and not added:
        return required

    def translated(term: wire.NodeSelectorTerm) -> wire.NodeSelectorTerm:
        own = (structs.replace(e, key=renamed.get(e.key, e.key)) for e in term.match_expressions)
        return structs.replace(term, match_expressions=(*own, *added))

    return wire.NodeSelector(tuple(map(translated, terms or [wire.NodeSelectorTerm()])))


def _handle(plugin: str, disk: wire.Disk, labels: Labels) -> str:
    if plugin == _AWS_EBS:
        return _ebs_handle(disk.volume_id)
    if plugin == _AZURE_DISK:
        return _azure_handle(disk)
    if plugin == _GCE_PD:
        return f"projects/UNSPECIFIED/{_gce_location(labels)}/disks/{disk.pd_name}"
    return disk.volume_id


def _ebs_handle(volume_id: str) -> str:
    if not volume_id.startswith("aws://"):
        return volume_id
    if match := _EBS_URL.fullmatch(volume_id):
        return match[1]
    raise _UntranslatableError(
        "failed to translate Kubernetes ID to EBS Volume ID "
        f"Invalid format for AWS volume ({volume_id})"
    )


def _azure_handle(disk: wire.Disk) -> str:
    # The API server's default is Shared, which it accepts only with the URL of a blob.
    kind = disk.kind or ("Shared" if disk.disk_uri.startswith("https://") else "Managed")
    if kind != "Managed":
        raise _UntranslatableError(f"kind({kind}) is not supported in csi migration")
    return disk.disk_uri


def _gce_location(labels: Labels) -> str:
    zones = (labels.get(BETA_ZONE) or labels.get(ZONE, "")).split(ZONE_SEPARATOR)
    if len(zones) == 1:
        return f"zones/{zones[0] or 'UNSPECIFIED'}"
    malformed = [zone for zone in zones if zone.count("-") != 2]
    regions = sorted({zone.rpartition("-")[0] for zone in zones})
    if malformed:
        fault = "zone in unexpected format, expected: {locale}-{region}-{zone}, got: "
        fault += malformed[0]
    elif len(regions) > 1:
        listed = " ".join(region + ":{}" for region in regions)
        fault = f"multiple or no regions gotten from zones, got: map[{listed}]"
    else:
        return f"regions/{regions[0]}"
    raise _UntranslatableError(f"failed to get region from zones: {fault}")
