"""The shape of each kind: the types of the fields that Tessera reads, and the others' names.

It decides what is type-checked, what counts as an unknown field, and what a snapshot keeps. It is
derived from the wire types, so a field that the scheduler starts to read is in all three at once.
"""

from functools import cache

from scheduler.loader.schema import wire_extras
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.model import wire, wire_devices, wire_gangs, wire_storage
from scheduler.model.shapes import Fields, Leaf, ListOf, MapOf, Schema, Shape

TEXT, INTEGER, BOOLEAN, COUNT = Leaf.TEXT, Leaf.INTEGER, Leaf.BOOLEAN, Leaf.COUNT_OR_PERCENT

_UNREAD: dict[type, str] = {
    wire.Metadata: "generateName selfLink deletionGracePeriodSeconds finalizers managedFields",
    wire.PodSpec: """automountServiceAccountToken dnsConfig dnsPolicy
        enableServiceLinks ephemeralContainers evictionResponders hostAliases hostIPC hostPID
        hostname hostnameOverride imagePullSecrets os readinessGates securityContext serviceAccount
        serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
        terminationGracePeriodSeconds""",
    wire.Container: """args command env envFrom imagePullPolicy lifecycle livenessProbe
        readinessProbe resizePolicy securityContext startupProbe stdin stdinOnce
        terminationMessagePath terminationMessagePolicy tty volumeDevices workingDir""",
    wire.ContainerPort: "",
    wire.Resources: "claims",
    wire.SchedulingGroup: "",
    wire.WorkloadReference: "podGroupReplicaKey",
    wire.Taint: "timeAdded",
    wire.NodeSpec: "configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID",
    wire.NodeStatus: """addresses config daemonEndpoints features nodeInfo phase runtimeHandlers
        volumesAttached volumesInUse""",
    wire_storage.ClaimSpec: "dataSource dataSourceRef",
    wire_storage.VolumeSpec: """azureFile cephfs fc flexVolume flocker glusterfs hostPath iscsi
        mountOptions nfs persistentVolumeReclaimPolicy photonPersistentDisk quobyte rbd scaleIO
        storageos vsphereVolume""",
    wire_storage.StorageClass: "allowVolumeExpansion mountOptions parameters reclaimPolicy",
    wire.PodResourceClaim: "",
    wire_devices.Device: "allNodes bindingFailureConditions nodeName nodeSelector",
    wire_devices.SliceSpec: "sharedCounters",
    wire_devices.TemplateSpec: "metadata",
    wire_gangs.CoschedulingSpec: "scheduleTimeoutSeconds",
    wire_gangs.VolcanoSpec: "priorityClassName queue",
    wire_extras.PriorityClass: "description",
    wire_extras.RuntimeClass: "handler",
    wire_extras.HorizontalAutoscalerSpec: "behavior metrics targetCPUUtilizationPercentage",
    wire_extras.Partition: "maxUnavailable",
} | dict.fromkeys(
    (
        *(wire.Pod, wire.Node, wire.Budget, wire_storage.Claim, wire_storage.Volume),
        *(wire.Affinity, wire.NodeAffinity, wire.NodeSelector, wire.NodeSelectorTerm),
        *(wire.PreferredNodeTerm, wire.PodAffinity, wire.PodAffinityTerm, wire.Expression),
        *(wire.WeightedPodAffinityTerm, wire.LabelSelector, wire.SpreadConstraint, wire.Toleration),
        *(wire_storage.VolumeAffinity, wire_storage.TopologyTerm, wire_storage.TopologyLabel),
        *(wire_extras.Strategy, wire_extras.RollingUpdate, wire_extras.RuntimeScheduling),
        *(wire_devices.DeviceClassSpec, wire_devices.DeviceSelector, wire_devices.CelSelector),
        *(wire_devices.ClaimSpec, wire_devices.DeviceClaim, wire_devices.DeviceRequest),
        *(wire_devices.ExactRequest, wire_devices.SubRequest, wire_devices.Constraint),
        *(wire_devices.Attribute, wire_devices.Pool, wire_gangs.GangPolicy),
        *(wire_extras.Limit, wire_extras.QuotaSpec, wire_extras.ScopeExpression),
    ),
    "",
)


def _fields(unread: str | None = None, **read: Shape) -> Fields:
    return Fields(read, None if unread is None else frozenset(unread.split()))


def _also_read(struct: type) -> dict[str, Shape]:
    """What defaulting, validation and `drain-check` read, and the scheduler does not."""
    match struct:
        case wire.PodSpec:
            names = ("priorityClassName", "runtimeClassName", "restartPolicy")
            return {**dict.fromkeys(names, TEXT), "activeDeadlineSeconds": INTEGER}
        case wire.PodAffinityTerm:
            return dict.fromkeys(("matchLabelKeys", "mismatchLabelKeys"), ListOf(TEXT))
        case wire.Toleration:
            return {"tolerationSeconds": INTEGER}
        case wire.ContainerPort:
            return {"containerPort": INTEGER, "name": TEXT}
        case wire.PodVolume:
            return {
                "ephemeral": _fields(volumeClaimTemplate=_template(wire_storage.ClaimSpec)),
                "emptyDir": _fields(medium=TEXT),
                "hostPath": _fields(),
            }
        case wire_storage.VolumeSpec:
            return {"local": _fields()}
        case wire.NodeStatus:
            condition = _fields(type=TEXT, status=TEXT)
            return {"capacity": MapOf(Leaf.QUANTITY), "conditions": ListOf(condition)}
        case wire.BudgetStatus:
            counts = ("currentHealthy", "desiredHealthy", "expectedPods", "observedGeneration")
            return dict.fromkeys(counts, INTEGER)
        case wire.Budget:
            spec = _fields(
                "",
                selector=_shape(wire.LabelSelector),
                minAvailable=COUNT,
                maxUnavailable=COUNT,
                unhealthyPodEvictionPolicy=TEXT,
            )
            return {"spec": spec}
    return {}


_shape = Schema(lambda struct: _fields(_UNREAD.get(struct), **_also_read(struct))).shape


def _template(spec: type) -> Fields:
    return _fields("", metadata=_shape(wire.Metadata), spec=_shape(spec))


def _controller_specs() -> dict[str, Fields]:
    pods: dict[str, Shape] = {
        "selector": _shape(wire.LabelSelector),
        "template": _template(wire.PodSpec),
    }
    replicated = pods | {"replicas": INTEGER}
    job = _fields(
        """activeDeadlineSeconds backoffLimitPerIndex managedBy maxFailedIndexes
        podFailurePolicy podReplacementPolicy successPolicy ttlSecondsAfterFinished""",
        parallelism=INTEGER,
        completions=INTEGER,
        backoffLimit=INTEGER,
        completionMode=TEXT,
        manualSelector=BOOLEAN,
        suspend=BOOLEAN,
        **pods,
    )
    claim = _template(wire_storage.ClaimSpec)
    return {
        "Deployment": _fields(
            "minReadySeconds progressDeadlineSeconds revisionHistoryLimit",
            paused=BOOLEAN,
            strategy=_shape(wire_extras.Strategy),
            **replicated,
        ),
        "StatefulSet": _fields(
            "minReadySeconds persistentVolumeClaimRetentionPolicy revisionHistoryLimit serviceName",
            podManagementPolicy=TEXT,
            updateStrategy=_shape(wire_extras.UpdateStrategy),
            ordinals=_shape(wire_extras.Ordinals),
            volumeClaimTemplates=ListOf(_fields("apiVersion kind status", **claim.read)),
            **replicated,
        ),
        "DaemonSet": _fields(
            "minReadySeconds revisionHistoryLimit",
            updateStrategy=_shape(wire_extras.Strategy),
            **pods,
        ),
        "ReplicaSet": _fields("minReadySeconds", **replicated),
        "ReplicationController": _fields(
            "minReadySeconds", **replicated | {"selector": MapOf(TEXT)}
        ),
        "Job": job,
        "CronJob": _fields(
            """concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds
            successfulJobsHistoryLimit suspend timeZone""",
            jobTemplate=_fields("metadata", spec=job),
        ),
    }


@cache
def shape_of(kind: str) -> Fields:
    shape = _shape(READ_KINDS[kind].wire_type)
    if spec := _controller_specs().get(kind):
        status = _shape(wire_extras.ControllerStatus)
        shape = _fields("", metadata=_shape(wire.Metadata), spec=spec, status=status)
    return Fields({"apiVersion": TEXT, "kind": TEXT} | shape.read, shape.unread)
