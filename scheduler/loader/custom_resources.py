"""Guesses whether an object of a kind that Tessera does not read leads to pods, or changes them."""

import msgspec
from msgspec import Raw

_POD_FIELDS = frozenset(
    """affinity clusterSize containers image imageName instances jobTargetRef nodeSelector nodeSets
    numberOfInstances podSpec podTemplate replicaCount replicas replsets tolerations
    workloadRef""".split()  # noqa: SIM905
)
# These run pods even with none of those fields.
_KINDS_THAT_RUN_PODS = frozenset(
    """Alertmanager Application ApplicationSet HelmChart HelmRelease Kustomization
    MongoDBCommunity OpenTelemetryCollector PipelineRun Prometheus RabbitmqCluster TaskRun
    VirtualMachine VirtualMachineInstance Workflow""".split()  # noqa: SIM905
)
_GROUPS_THAT_RUN_PODS = tuple(
    f"{each}.k8s.elastic.co" for each in ("apm", "enterprisesearch", "kibana", "logstash", "maps")
)
_GROUPS_WITHOUT_PODS = ("apiextensions.k8s.io", "kyverno.io", "gatekeeper.sh", "cilium.io")
_DEEPEST = 6


class _Spec(msgspec.Struct):
    spec: object = None


class _Rule(msgspec.Struct):
    resources: list[str] | None = None


class _Webhook(msgspec.Struct):
    rules: list[_Rule] | None = None


class _Webhooks(msgspec.Struct):
    webhooks: list[_Webhook] | None = None


def seems_to_run_pods(kind: str, api_version: str, data: Raw) -> bool:
    group = api_version.partition("/")[0]
    if group.endswith(_GROUPS_WITHOUT_PODS):
        return False
    if kind in _KINDS_THAT_RUN_PODS or group.endswith(_GROUPS_THAT_RUN_PODS):
        return True
    try:
        return _has_pod_field(msgspec.json.decode(data, type=_Spec).spec, _DEEPEST)
    except (msgspec.DecodeError, UnicodeError):
        return False


def mutates_pods(data: Raw) -> bool:
    """For a MutatingWebhookConfiguration."""
    try:
        webhooks = msgspec.json.decode(data, type=_Webhooks).webhooks or ()
    except (msgspec.DecodeError, UnicodeError):
        return False
    rules = (rule for each in webhooks for rule in each.rules or ())
    return any("pods" in (rule.resources or ()) for rule in rules)


def _has_pod_field(data: object, depth: int) -> bool:
    if isinstance(data, list):
        return depth > 0 and any(_has_pod_field(each, depth - 1) for each in data)
    if not isinstance(data, dict):
        return False
    resources = data.get("resources")
    sized = isinstance(resources, dict) and not resources.keys().isdisjoint(("requests", "limits"))
    return sized or not _POD_FIELDS.isdisjoint(data) or _has_pod_field([*data.values()], depth)
