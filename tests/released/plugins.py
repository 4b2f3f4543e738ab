from scheduler import Change, Incurable, NodeArray, Stateful, node_filter, scorer


@scorer(range=(0, 1))
def tight(pod, nodes, *, cpu_share: float = 0.5):
    return cpu_share * (nodes.requested["cpu"] + pod.requests["cpu"]) / nodes.allocatable["cpu"]


@scorer(name="roomy", per_node=True)
def most_room(pod, node):
    return node.allocatable["cpu"] - node.requested["cpu"]


@node_filter(local=True, first_reason_only=True, retry_on=Change.NODE_LABELS)
def on_demand(pod, nodes):
    yield Incurable("node(s) were spot instances"), nodes.label("lifecycle") == "spot"


@node_filter(per_node=True)
def uncrowded(pod, node, *, most: int = 50):
    return "node(s) were crowded" if node.requested["pods"] >= most else None


def a_noisy_pod_left(pod, nodes, change):
    return change.new is None and "noisy" in change.old.labels


@node_filter(retry_on=Change.POD_REMOVED, retry_if=a_noisy_pod_left)
def quiet(pod, nodes):
    yield "node(s) ran a noisy pod", nodes.matching("noisy", per="topology.kubernetes.io/zone") > 0


class Warm(Stateful, name="warm"):
    def __init__(self):
        self.readers = NodeArray()

    def reserve(self, pod, node):
        self.readers[node] += "dataset" in pod.labels

    def release(self, pod, node):
        self.readers[node] -= "dataset" in pod.labels

    def score(self, pod, nodes):
        return self.readers[nodes] if "dataset" in pod.labels else None

    def annotate(self, pod, node):
        return {"example.com/readers": f"{self.readers[node]:g}"}
