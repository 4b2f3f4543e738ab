from scheduler import Explanation, GpuCards, InputError, Node, Nodes, Pod, explain, scorer
from scheduler.lab import Comparison, compare
from scheduler.testing import PluginResult, make_node, make_pod, run_plugin


@scorer
def fewest_pods(pod: Pod, nodes: Nodes):
    return -nodes.requested["pods"]


@scorer(per_node=True)
def free_gpu(pod: Pod, node: Node):
    return GpuCards.of(node).free(node).sum()


cluster = [make_node("a", cpu=4), make_node("b", cpu=8), make_pod(cpu=3, on="b")]
found = explain(cluster, make_pod(cpu=1), None, plugins=[fewest_pods])
assert isinstance(found, Explanation)
assert (found.node, found.feasible, found.scores["a"]["fewest_pods"]) == ("a", ["a", "b"], 100)
assert explain(cluster, make_pod(cpu=5)).to_dict()["rejected"] == {"a": ["Insufficient cpu"]}
try:
    explain(cluster, make_pod(), {"profils": []})
except InputError as error:
    assert "profils" in str(error)
else:
    raise AssertionError("an unknown field was accepted")

cluster[1] = make_node("b", cpu=8, resources={"tessera.dev/gpu-milli": 2000})
result = run_plugin(free_gpu, make_pod(cpu=1), cluster)
assert isinstance(result, PluginResult)
assert (result.node, result.scores, result.rejected) == ("b", {"a": 0, "b": 100}, {})
assert result.annotations == {}

comparison = compare(
    {"theirs": "most-allocated", "ours": fewest_pods},
    manifests=["cluster.yaml"],
    plugins=["plugins.py"],
    grid={"fewest_pods.weight": [9]},
    seeds=2,
    jobs=1,
    placements=True,
    progress=False,
)
assert isinstance(comparison, Comparison)
assert comparison.placements("theirs", 1) == {"default/web": "small"}
assert comparison.placements("ours[fewest_pods.weight=9]") == {"default/web": "large"}
assert [row["unplaced"] for row in comparison.rows()] == [1] * 4
assert comparison.to_dict()["baseline"] == "theirs"
assert "theirs" in str(comparison)
