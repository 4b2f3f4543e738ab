"""Guesses whether an object of a kind that Tessera does not read leads to pods."""

import msgspec
from msgspec import Raw

_POD_FIELDS = frozenset(
    """affinity containers image imageName instances jobTargetRef nodeSelector podSpec podTemplate
    replicaCount replicas tolerations""".split()  # noqa: SIM905
)
# These run pods even with none of those fields.
_KINDS_THAT_RUN_PODS = frozenset(
    """Alertmanager Application ApplicationSet HelmChart HelmRelease Kustomization
    OpenTelemetryCollector PipelineRun Prometheus RabbitmqCluster TaskRun Workflow""".split()  # noqa: SIM905
)
_GROUPS_WITHOUT_PODS = ("apiextensions.k8s.io", "kyverno.io", "gatekeeper.sh", "cilium.io")
_DEEPEST = 6


class _Spec(msgspec.Struct):
    spec: object = None


def seems_to_run_pods(kind: str, api_version: str, data: Raw) -> bool:
    if api_version.partition("/")[0].endswith(_GROUPS_WITHOUT_PODS):
        return False
    if kind in _KINDS_THAT_RUN_PODS:
        return True
    try:
        return _has_pod_field(msgspec.json.decode(data, type=_Spec).spec, _DEEPEST)
    except (msgspec.DecodeError, UnicodeError):
        return False


def _has_pod_field(data: object, depth: int) -> bool:
    if isinstance(data, list):
        return depth > 0 and any(_has_pod_field(each, depth - 1) for each in data)
    if not isinstance(data, dict):
        return False
    resources = data.get("resources")
    sized = isinstance(resources, dict) and not resources.keys().isdisjoint(("requests", "limits"))
    return sized or not _POD_FIELDS.isdisjoint(data) or _has_pod_field([*data.values()], depth)
