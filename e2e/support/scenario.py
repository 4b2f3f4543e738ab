"""A whole generated cluster, a configuration and one pending pod, written to the API server."""

from e2e.support.api import path_of
from tests.support.generate import GPU, NAMESPACES, NODE_NAMES, POD_LABELS, Generator, make
from tests.support.generate_storage import Storage

SCORERS = [
    "TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread",
    "InterPodAffinity", "NodeResourcesBalancedAllocation", "ImageLocality",
]  # fmt: skip
VOLUME_FILTERS = ["VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone"]
PRIORITIES = {"negative": -5, "low": 10, "middle": 20, "high": 30}


def write_scenario(api, seed):
    """Returns the configuration and the pod. Seeds take turns at volumes and preemption.

    It leaves out what would meet one of kube-scheduler's faults that we do not copy.
    """
    g = Generator(seed)
    with_volumes, with_preemption = seed % 5 in (2, 4), seed % 5 in (3, 4)
    for name in NAMESPACES:
        namespace = g.namespace(name)
        if api.read(namespace):
            api.call("PUT", path_of(namespace), namespace)
        else:
            api.create(namespace)
    nodes = NODE_NAMES[: g.randint(1, 4) if with_preemption else g.randint(2, 12)]
    storage = Storage(g, nodes) if with_volumes else None
    for node in map(g.node, nodes):
        node["metadata"]["labels"] |= storage.node_labels() if storage else {}
        api.create(node)
    api.create(
        make(
            "node.k8s.io/v1",
            "RuntimeClass",
            "heavy",
            handler="h",
            overhead={"podFixed": {"cpu": "125m", "memory": "90Mi"}},
        )
    )
    for kind in ("Service", "Service", "ReplicaSet", "StatefulSet", "ReplicationController"):
        if g.chance(0.4):
            name = f"s{g.getrandbits(30)}" if kind == "Service" else "owner"
            api.create(g.selecting(kind, name, "default"))
    exclusive, taken = set(), set()
    if with_volumes:
        for item in storage.objects():
            api.create(item)
            if item.get("spec", {}).get("accessModes") == ["ReadWriteOncePod"]:
                exclusive.add(item["metadata"]["name"])
            if "status" in item:
                api.patch(item, {"status": item["status"]}, "/status")
    if with_preemption:
        _write_priorities(api, g)

    def pod(name, node, rules, priorities):
        made = g.pod(name, node, rules=rules)
        made["spec"] |= g.optional(runtimeClassName=(0.1, lambda: "heavy"))
        if with_volumes and g.chance(0.3 if node else 1):
            storage.mount(made, faults=not node and not with_preemption)
        if with_preemption:
            made["spec"]["priorityClassName"] = g.choice(priorities)
        return made

    def create(made):
        created = api.create(made)
        faults = "nodeName" not in made["spec"] and not with_preemption
        for claim in storage.ephemeral_claims(created, faults=faults) if storage else ():
            api.create(claim)

    for i in range(
        g.randint(3, 7) * len(nodes) if with_preemption else g.randint(0, 2 * len(nodes))
    ):
        resident = pod(
            f"resident-{i}", g.choice([*nodes * 9, "missing"]), 0.15, list(PRIORITIES)[:3]
        )
        _keep_exclusive(resident, exclusive, taken)
        create(resident)
        _age(
            api,
            g,
            resident,
            f"2020-01-01T{g.randrange(24):02}:{i:02}:00Z" if with_preemption else None,
        )
    rules = g.choice([0.1, 0.25] if with_preemption else [0, 0.15] if with_volumes else [0.2, 0.5])
    subject = pod("a-subject", None, rules, ["middle", "high", "high"])
    create(subject)
    if with_preemption and g.chance(0.3):
        # It queues behind the subject, so its room is still held when the subject is decided.
        rival = pod("z-rival", None, 0.3, [subject["spec"]["priorityClassName"]])
        rival["metadata"]["namespace"] = subject["metadata"]["namespace"]
        create(rival)
        api.patch(rival, {"status": {"nominatedNodeName": g.choice(nodes)}}, "/status")
    if with_preemption and g.chance(0.1):
        api.patch(subject, {"status": {"nominatedNodeName": g.choice(nodes)}}, "/status")
    profile = _volume_profile(g) if with_volumes and g.chance(0.25) else _profile(g)
    profile |= {"schedulerName": "tessera", "percentageOfNodesToScore": 100}
    return {"profiles": [profile]}, api.read(subject)


def _keep_exclusive(pod, exclusive, taken):
    """No scheduler would have given a ReadWriteOncePod claim to a second pod."""
    for volume in list(pod["spec"].get("volumes", ())):
        name = volume.get("persistentVolumeClaim", {}).get("claimName")
        if name in exclusive & taken:
            pod["spec"]["volumes"].remove(volume)
        taken.add(name)


def _age(api, g, pod, start_time):
    """Some pods have started, finished, been resized, or are being deleted."""
    status = {"startTime": start_time} if start_time else {}
    if g.chance(0.05):
        status["phase"] = g.choice(["Succeeded", "Failed"])
    elif g.chance(0.1):
        granted = {"cpu": g.choice(["100m", "2"]), "memory": "300Mi"}
        status["containerStatuses"] = [
            {
                "name": "main0",
                "resources": {"requests": granted},
                "allocatedResources": {"cpu": "700m"},
            }
        ]
        reason = g.choice(["Infeasible", "Deferred"])
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    if status:
        api.patch(pod, {"status": status}, "/status")
    if g.chance(0.08):
        api.delete(pod, grace=600)


def _write_priorities(api, g):
    for name, value in PRIORITIES.items():
        api.create(make("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
    for i in range(g.randint(0, 2)):
        spec = {"selector": g.selector(POD_LABELS), "minAvailable": 1}
        budget = api.create(make("policy/v1", "PodDisruptionBudget", f"b{i}", "default", spec=spec))
        api.patch(budget, {"status": {"disruptionsAllowed": g.randint(0, 2)}}, "/status")


def score_shape(g):
    points = sorted(g.sample(range(101), g.randint(1, 4)))
    return [{"utilization": point, "score": g.randint(0, 10)} for point in points]


def _volume_profile(g):
    """Disables and reorders the plugins whose messages depend on which of them comes first."""

    def entries(names):
        return [{"name": name} for name in names]

    disabled = [name for name in VOLUME_FILTERS if g.chance(0.35)]
    left = [name for name in VOLUME_FILTERS if name not in disabled]
    pre_filters = {"enabled": entries(g.subset([*left, "DynamicResources"]))}
    if g.chance(0.3) and {"name": "VolumeZone"} not in pre_filters["enabled"]:
        pre_filters["disabled"] = entries(["VolumeZone"])
    return {
        "plugins": {"multiPoint": {"disabled": entries(disabled)}}
        | g.optional(
            preFilter=(0.6, lambda: pre_filters),
            filter=(0.5, lambda: {"enabled": entries(g.subset([*left, "NodePorts"]))}),
        )
    }


def _profile(g):
    if g.chance(0.6):
        return {}

    def resources(most):
        names = g.subset(["cpu", "memory", "ephemeral-storage", GPU])
        return [{"name": name, "weight": g.randint(1, most)} for name in names]

    def strategy():
        shape = score_shape(g)
        kind = g.choice(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"])
        ratio = {"requestedToCapacityRatio": {"shape": shape}} if kind.endswith("Ratio") else {}
        return {"type": kind, "resources": resources(5)} | ratio

    def added_affinity():
        while "high" in str(affinity := g.node_affinity()):
            pass
        return {"addedAffinity": affinity}

    def weights():
        return [{"name": name, "weight": g.randint(0, 9)} for name in g.subset(SCORERS)]

    def disabled(*names):
        return {"disabled": [{"name": g.choice(names)}]}

    arguments = g.optional(
        NodeResourcesFit=(
            0.6,
            lambda: (
                {"scoringStrategy": strategy()}
                | g.optional(ignoredResourceGroups=(0.2, lambda: ["example.com"]))
            ),
        ),
        NodeResourcesBalancedAllocation=(0.4, lambda: {"resources": resources(1)}),
        InterPodAffinity=(
            0.4,
            lambda: {
                "hardPodAffinityWeight": g.choice([0, 7, 100]),
                "ignorePreferredTermsOfExistingPods": g.chance(0.5),
            },
        ),
        NodeAffinity=(0.25, added_affinity),
        PodTopologySpread=(
            0.4,
            lambda: {
                "defaultingType": "List",
                "defaultConstraints": g.spread_constraints(with_selectors=False),
            },
        ),
    )
    plugins = g.optional(
        multiPoint=(
            0.3,
            lambda: (
                {"enabled": weights()}
                | disabled("NodePorts", "TaintToleration", "DynamicResources", "VolumeZone")
            ),
        ),
        score=(0.3, lambda: {"enabled": weights()} | disabled("ImageLocality", "NodeResourcesFit")),
        filter=(
            0.15,
            lambda: (
                {"enabled": [{"name": g.choice(["NodeResourcesFit", "InterPodAffinity"])}]}
                | disabled("NodeAffinity", "NodeUnschedulable")
            ),
        ),
        postFilter=(0.1, lambda: disabled("*", "DefaultPreemption", "DynamicResources")),
    )
    # kube-scheduler cannot score with this plugin unless its preScore runs too.
    if "TaintToleration" in str(plugins.get("score")):
        plugins["preScore"] = {"enabled": [{"name": "TaintToleration"}]}
    return {
        "plugins": plugins,
        "pluginConfig": [{"name": n, "args": a} for n, a in arguments.items()],
    }
