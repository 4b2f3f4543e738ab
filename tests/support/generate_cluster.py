"""Seeded manifests of a crowded cluster, with priorities, volumes and workloads to place."""

from tests.support.generate import NODE_NAMES, Generator, make
from tests.support.generate_storage import Storage
from tests.support.objects import claim

PRIORITIES = {"low": -1, "usual": 0, "high": 10}


def crowded_cluster(seed):
    g = Generator(seed)
    nodes = NODE_NAMES[: g.randint(3, 7)]
    storage, rules = Storage(g, nodes), g.choice([0.03, 0.1, 0.2])

    def pod(name, node=None):
        made = g.pod(name, node, rules=rules)
        made["spec"]["priorityClassName"] = g.choice(list(PRIORITIES))
        made["spec"].pop("resources", None)
        if g.chance(0.4):
            made["spec"]["containers"][0]["resources"] = {"requests": {"cpu": g.choice("1236")}}
        if g.chance(0.25):
            storage.mount(made)
        return made

    def workload(kind, name):
        made, own = pod(name), {"workload": name}
        template = {"metadata": {"labels": made["metadata"]["labels"] | own}, "spec": made["spec"]}
        spec = {"selector": {"matchLabels": own}, "template": template}
        if kind != "DaemonSet":
            spec["replicas"] = g.randint(1, 4)
        if kind == "StatefulSet":
            wanted = claim("data", g.choice(["manual", "csi", "csi", "now"]))["spec"]
            spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": wanted}]
        return make("apps/v1", kind, name, "default", spec=spec)

    kinds = ["Deployment", "StatefulSet", *["DaemonSet"] * g.chance(0.3)]
    return [
        *(make("scheduling.k8s.io/v1", "PriorityClass", n, value=v) for n, v in PRIORITIES.items()),
        *map(g.node, nodes),
        *storage.objects(),
        *(pod(f"running-{i}", g.choice(nodes)) for i in range(g.randint(3, 12))),
        *(pod(f"pending-{i}") for i in range(g.randint(2, 10))),
        *(workload(kind, kind.lower()) for kind in kinds),
    ]
