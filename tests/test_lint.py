"""Every rule fires on its case and not on a near miss."""

import json
import re
from copy import deepcopy
from pathlib import Path

import pytest

from scheduler.analysis.lint.findings import RULES
from scheduler.analysis.lint.run import lint
from scheduler.errors import InputError
from scheduler.loader.files import read_entries, read_input
from scheduler.loader.formats.documents import read_documents
from scheduler.model.spelling import meant_by
from tests.support.asking import autoscaler, budget
from tests.support.files import invoke, snapshot_of, write
from tests.support.generate import HOST, REQUIRED, ZONE, make
from tests.support.manifests import deployment, workload
from tests.support.objects import apart_from, beside, node, node_affinity, pod, term

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
NODES = [
    node(f"n{i}", {ZONE: f"zone-{z}", "disk": "ssd", "cores": "8"}) for i, z in enumerate("aab")
]
DEDICATED = node("pool", {"pool": "ml"}, taints=[{"key": "dedicated", "effect": "NoSchedule"}])
TOLERATION = [{"key": "dedicated", "operator": "Exists"}]
ROLE = "node-role.kubernetes.io/"
ROLLING = {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}


def any_of(*terms):
    """Each term is a list of (key, operator, values...)."""
    terms = [
        {"matchExpressions": [{"key": k, "operator": o, "values": v} for k, o, *v in each]}
        for each in terms
    ]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def spread(app, key=ZONE, **fields):
    return [term(app, key, maxSkew=1, whenUnsatisfiable="DoNotSchedule", **fields)]


def web(replicas=1, **spec):
    return deployment("web", replicas, **spec)


def running(name, on, app="web", **spec):
    return pod(name, {"app": app}, nodeName=on, **spec)


def needing(*selectors):
    terms = [{"topologyKey": HOST, "labelSelector": {"matchLabels": each}} for each in selectors]
    return web(affinity={"podAffinity": {REQUIRED: terms}})


def apart_on(count):
    return [running(f"old{i}", f"n{i}", affinity=apart_from("web")) for i in range(count)]


TYPE = "node.kubernetes.io/instance-type"
TAINTED_ZONE = node("cp", {ZONE: "zone-c"}, taints=[{"key": "cp", "effect": "NoSchedule"}])
BY_REVISION = apart_from("web", matchLabelKeys=["pod-template-hash"])
GOLD = make("scheduling.k8s.io/v1", "PriorityClass", "gold", value=1)
PORT = [{"name": "c", "image": "i", "ports": [{"containerPort": 80, "hostPort": 80}]}]

# The rule, its severity, a part of its message, objects that fire it, and objects that are clean.
CASES = [
    ("invalid-field", "error", "operator: 'IsIn'",
     [web(affinity=node_affinity("k", "IsIn", "v"))],
     [web(affinity=node_affinity("k", "In", "v"))]),
    ("invalid-field", "error", "values[0]: Expected `str`, got `int`",
     [web(affinity=node_affinity("k", "Gt", 8))], [web(affinity=node_affinity("k", "Gt", "8"))]),
    ("invalid-field", "error", "spec.jobTemplate.spec.template.spec.nodeSelector.a b",
     [workload("CronJob", "c", nodeSelector={"a b": "c"})],
     [workload("CronJob", "c", nodeSelector={"a-b": "c"})]),
    ("unknown-field", "error", "did you mean tolerations?",
     [web(toleration=[])], [web(tolerations=[], hostPID=True)]),
    ("unknown-field", "error", f"did you mean {REQUIRED}?",
     [web(affinity={"nodeAffinity": {"requiredDuringSchedulingRequiredDuringExecution": {}}})],
     [web(affinity={"nodeAffinity": {}})]),
    ("missing-class", "error", "there is no PriorityClass gold",
     [snapshot_of(node("n")), web(priorityClassName="gold")],
     [snapshot_of(node("n")), GOLD, web(priorityClassName="gold")]),
    ("newer-field", "error", "needs Kubernetes 1.36, and the cluster runs 1.35",
     [snapshot_of(node("n"), release="1.35"), web(schedulingGroup={"podGroupName": "g"})],
     [snapshot_of(node("n"), release="1.36"), web(schedulingGroup={"podGroupName": "g"})]),
    ("duplicate-object", "warning", "replaces the one at", [web(1), web(2)], [web(1), web(1)]),
    ("contradiction", "error", f"no node can have {ZONE} In [a] and {ZONE} In [b]",
     [web(affinity=any_of([(ZONE, "In", "a"), (ZONE, "In", "b")]))],
     [web(affinity=any_of([(ZONE, "In", "a")], [(ZONE, "In", "b")]))]),
    ("contradiction", "error", "cores Gt [4] and cores Lt [5]",
     [web(affinity=any_of([("cores", "Gt", "4"), ("cores", "Lt", "5")]))],
     [web(affinity=any_of([("cores", "Gt", "4"), ("cores", "Lt", "7"), ("cores", "NotIn", "5")]))]),
    ("contradiction", "error", "nodeSelector applies too",
     [web(nodeSelector={"k": "a"}, affinity=node_affinity("k", "DoesNotExist"))],
     [web(nodeSelector={"k": "a"}, affinity=node_affinity("k", "Exists"))]),
    ("contradiction", "error", "forbids the very pods",
     [web(affinity=beside("db") | apart_from("db", ZONE))],
     [web(affinity=beside("db", ZONE) | apart_from("db"))]),
    ("non-numeric-comparison", "error", "Gt compares whole numbers",
     [web(affinity=node_affinity("k", "Gt", "high"))],
     [web(affinity=node_affinity("k", "Gt", "9"))]),
    ("non-numeric-comparison", "warning", "the nodes that have many",
     [*NODES, node("x", {"cores": "many"}), web(affinity=node_affinity("cores", "Gt", "4"))],
     [*NODES, node("x"), web(affinity=node_affinity("cores", "Gt", "4"))]),
    ("empty-rule", "error", "an empty term matches no node",
     [web(affinity=any_of([]))], [web(affinity=any_of([("k", "Exists")]))]),
    ("empty-rule", "warning", "without a labelSelector",
     [web(affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST}]}})],
     [web(affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {}}]}})]),
    ("spread-omits-self", "warning", "does not match the pod's own labels",
     [web(topologySpreadConstraints=spread("other"))],
     [web(topologySpreadConstraints=spread("web"))]),
    ("misspelt-label", "warning", "no node has the label dsik; did you mean disk?",
     [*NODES, web(affinity=node_affinity("dsik", "NotIn", "hdd"))],
     [*NODES, web(affinity=node_affinity("rack", "NotIn", "hdd"))]),
    ("misspelt-label", "warning", "disk = SSD; did you mean ssd?",
     [*NODES, web(affinity=node_affinity("disk", "NotIn", "SSD"))],
     [*NODES, web(affinity=node_affinity(ZONE, "NotIn", "zone-c"))]),
    ("misspelt-label", "warning", "did you mean kubernetes.io/arch?",
     [web(nodeSelector={"kubernets.io/arch": "arm64"})],
     [web(nodeSelector={"a.io/arch": "arm64"})]),
    ("misspelt-label", "warning", "app = wbe; did you mean web?",
     [web(affinity=apart_from("wbe"))], [web(affinity=apart_from("db"))]),
    ("misspelt-label", "warning", "did you mean pod-template-hash?",
     [web(affinity=apart_from("web", matchLabelKeys=["pod-templte-hash"]))],
     [web(affinity=apart_from("web", matchLabelKeys=["pod-template-hash"]))]),
    ("misspelt-label", "warning", "taint dedicted; did you mean dedicated?",
     [*NODES, DEDICATED, web(tolerations=[{"key": "dedicted"}])],
     [*NODES, DEDICATED, web(tolerations=[{"key": "spot"}])]),
    ("misspelt-topology-key", "error", f"did you mean {ZONE}?",
     [*NODES, web(affinity=apart_from("web", "zone"))],
     [*NODES, web(affinity=apart_from("web", ZONE))]),
    ("misspelt-topology-key", "error", f"did you mean {HOST}?",
     [web(affinity=apart_from("web", "topology.kubernetes.io/hostname"))],
     [web(affinity=apart_from("web", "example.com/hostname"))]),
    ("missing-topology-key", "warning", "1 of the 4 nodes that the pod may use (x)",
     [*NODES, node("x"), web(topologySpreadConstraints=spread("web"))],
     [*NODES, node("x"),
      web(topologySpreadConstraints=spread("web"), nodeSelector={"disk": "ssd"})]),
    ("missing-topology-key", "error", "the rule does nothing there",
     [*NODES, web(affinity=apart_from("web", "rack"))], [web(affinity=apart_from("web", "rack"))]),
    ("no-matching-node", "error", "no node matches disk In [nvme] (nodes have ssd)",
     [*NODES, web(nodeSelector={"disk": "nvme"})], [web(nodeSelector={"disk": "nvme"})]),
    ("no-matching-node", "error", "no one node matches",
     [*NODES, web(affinity=any_of([(ZONE, "In", "zone-b"), (HOST, "In", "n0")]))],
     [*NODES, web(affinity=any_of([(ZONE, "In", "zone-z")], [(HOST, "In", "n0")]))]),
    ("no-matching-node", "error", "not tolerated: dedicated:NoSchedule",
     [*NODES, DEDICATED, web(nodeSelector={"pool": "ml"})],
     [*NODES, DEDICATED, web(nodeSelector={"pool": "ml"}, tolerations=TOLERATION)]),
    ("unmatched-preference", "warning", "no node has that label",
     [*NODES, web(affinity=node_affinity("rack", "Exists", preferred=True))],
     [*NODES, web(affinity=node_affinity("disk", "Exists", preferred=True))]),
    ("unattracted-toleration", "warning", "it may land on 3 other nodes",
     [*NODES, DEDICATED, web(tolerations=TOLERATION)],
     [*NODES, DEDICATED, web(tolerations=TOLERATION,
                             affinity=node_affinity("pool", "Exists", preferred=True))]),
    ("unattracted-toleration", "warning", "nothing draws the pod",
     [web(tolerations=TOLERATION, nodeSelector={"kubernetes.io/os": "linux"})],
     [workload("DaemonSet", "d", tolerations=TOLERATION),
      web(tolerations=[{"key": "node.kubernetes.io/not-ready"}])]),
    ("split-affinity", "error", "no pod can have app In [db] and app In [cache]",
     [needing({"app": "db"}, {"app": "cache"})], [needing({"app": "db"}, {"tier": "back"})]),
    ("split-affinity", "error", "each term matches other pods",
     [needing({"app": "db"}, {"tier": "back"}), pod("a", {"app": "db"}),
      pod("b", {"tier": "back"})],
     [needing({"app": "db"}, {"tier": "back"}), pod("a", {"app": "db", "tier": "back"})]),
    ("no-matching-pod", "warning", "are in data, where the term does not look",
     [web(affinity=beside("db")), pod("db", {"app": "db"}, namespace="data")],
     [web(affinity=beside("db", namespaces=["data"])), pod("db", {"app": "db"}, namespace="data")]),
    ("no-matching-pod", "warning", "no pod or template has app In [db]",
     [*NODES, running("x", "n0", "other"), web(affinity=beside("db"))],
     [*NODES, web(affinity=beside("db"))]),
    ("too-few-domains", "error", "2 domains of topology.kubernetes.io/zone, so 1 of the 3 replicas",
     [*NODES, workload("StatefulSet", "web", 3, affinity=apart_from("web", ZONE))],
     [*NODES, workload("StatefulSet", "web", 2, affinity=apart_from("web", ZONE))]),
    ("too-few-domains", "error", "minDomains is 3",
     [*NODES, web(4, topologySpreadConstraints=spread("web", minDomains=3))],
     [*NODES, web(4, topologySpreadConstraints=spread("web", minDomains=2))]),
    ("too-few-domains", "error", "a host port allows one pod",
     [*NODES, web(4, containers=PORT)], [*NODES, web(2, containers=PORT)]),
    ("rollout-deadlock", "error", "Set maxUnavailable to 1 or more",
     [*NODES, web(3, affinity=apart_from("web"))],
     [*NODES, web(3, affinity=apart_from("web"), fields=ROLLING)]),
    ("rollout-deadlock", "error", "add matchLabelKeys: [pod-template-hash]",
     [*NODES, web(2, affinity=apart_from("web", ZONE))],
     [*NODES, web(2, affinity=apart_from("web", ZONE, matchLabelKeys=["pod-template-hash"]))]),
    ("rollout-deadlock", "error", "the replicas fill them",
     [*NODES, web(3, affinity=apart_from("web"))],
     [*NODES, node("x"), web(4, affinity=apart_from("web"))]),
    ("running-pod-breaks-rule", "warning", "on n0, its node rules do not hold: disk is ssd",
     [*NODES, running("a", "n0", nodeSelector={"disk": "nvme"})],
     [*NODES, running("a", "n0", nodeSelector={"disk": "ssd"})]),
    ("running-pod-breaks-rule", "warning", "with default/b, which it must avoid",
     [*NODES, running("a", "n0", affinity=apart_from("web", ZONE)), running("b", "n1")],
     [*NODES, running("a", "n0", affinity=apart_from("web", ZONE)), running("b", "n2")]),
    ("running-pod-breaks-rule", "warning", "no pod that it needs shares",
     [*NODES, running("a", "n0", affinity=beside("db")), running("b", "n1", "db")],
     [*NODES, running("a", "n0", affinity=beside("db")), running("b", "n0", "db")]),
    ("running-pod-breaks-rule", "warning", "beyond maxSkew",
     [*NODES, running("a", "n0", topologySpreadConstraints=spread("web")), running("b", "n1")],
     [*NODES, running("a", "n0", topologySpreadConstraints=spread("web")), running("b", "n2")]),
    ("too-few-domains", "error", "but can use only 2, for 1 pod each",
     [*NODES, TAINTED_ZONE, web(4, topologySpreadConstraints=spread("web"))],
     [*NODES, TAINTED_ZONE,
      web(4, topologySpreadConstraints=spread("web", nodeTaintsPolicy="Honor"))]),
    ("too-few-domains", "warning", "2 of the 5 replicas will have to wait",
     [*NODES, workload("Job", "web", 5, affinity=apart_from("web"))],
     [*NODES, workload("Job", "web", 3, affinity=apart_from("web"))]),
    ("rollout-deadlock", "error", "each of 3 domains",
     [*NODES, node("spare", unschedulable=True), web(3, affinity=apart_from("web"))],
     [*NODES, node("spare"), web(3, affinity=apart_from("web"))]),
    ("rollout-deadlock", "error", "the running pods' own anti-affinity",
     [snapshot_of(*deepcopy(NODES), *apart_on(3)), web(3, affinity=BY_REVISION)],
     [snapshot_of(*deepcopy(NODES), *apart_on(2)), web(2, affinity=BY_REVISION)]),
    ("no-matching-node", "error", "no node is named n9",
     [*NODES, web(nodeName="n9")], [*NODES, web(nodeName="n1")]),
    ("misspelt-label", "warning", "did you mean app.kubernetes.io/name=web?",
     [web(labels={"app.kubernetes.io/name": "web"}, affinity=apart_from("web"))],
     [web(labels={"app.kubernetes.io/name": "web"}, affinity=apart_from("other"))]),
    ("misspelt-label", "warning", "did you mean m5.xlarge?",
     [node("a", {"size": "m5.xlarge"}),
      web(affinity=any_of([("size", "In", "m5.large")], [("size", "Exists")]))],
     [node("a", {TYPE: "m5.xlarge"}),
      web(affinity=any_of([(TYPE, "In", "m5.large")], [(TYPE, "Exists")]))]),
    ("misspelt-topology-key", "error", "did you mean kubernetes.io/hostname?",
     [web(affinity=apart_from("web", "kubernetes.io/host"))], [web(affinity=apart_from("web"))]),
    ("deprecated-label", "warning", "use kubernetes.io/os",
     [web(nodeSelector={"beta.kubernetes.io/os": "linux"})],
     [web(affinity=any_of(*([(f"{b}kubernetes.io/os", "Exists")] for b in ("", "beta."))))]),
    ("deprecated-label", "warning", "use node-role.kubernetes.io/control-plane",
     [web(tolerations=[{"key": f"{ROLE}master", "operator": "Exists"}])],
     [web(tolerations=[{"key": ROLE + r, "operator": "Exists"}
                       for r in ("master", "control-plane")])]),
    *(("budget-blocks-drain", "warning", "it requires 3 of 3 pods",
       [web(3), budget("web", **blocking)], [web(3), budget("web", **lenient)])
      for blocking, lenient in (({"minAvailable": "67%"}, {"minAvailable": "66%"}),
                                ({"maxUnavailable": 0}, {"maxUnavailable": "1%"}))),
    ("budget-blocks-drain", "warning", "it requires 1 of 1 pod",
     [web(), budget("web", minAvailable=1)],
     [web(), budget("web", minAvailable=1), autoscaler("web", 2, 4)]),
    ("budget-blocks-drain", "warning", "DaemonSet web, which has no scale",
     [workload("DaemonSet", "web"), budget("web", maxUnavailable=1)],
     [workload("DaemonSet", "web"), budget("web", minAvailable=1)]),
    ("budget-selects-nothing", "warning", "did you mean app=web?",
     [web(2), budget("wbe", minAvailable=1)], [web(0), budget("web", minAvailable=1)]),
    ("overlapping-budgets", "warning", "also under default/old",
     [snapshot_of(budget("web", name="old", maxUnavailable=1)),
      web(2), budget("web", minAvailable=1)],
     [snapshot_of(budget("web", maxUnavailable=1)), web(2), budget("web", minAvailable=1)]),
    *(("invalid-field", "error", f"at most {most} fit",
       *([workload(kind, "a" * n, labels={"a": "b"})] for n in (most + 1, most)))
      for kind, most in (("StatefulSet", 52), ("CronJob", 52), ("Job", 63))),
    ("invalid-field", "error", "is not a port's name",
     *([web(containers=[{"name": "c", "image": "i", "ports": [{"containerPort": 1, "name": n}]}])]
       for n in ("prometheus-metrics", "http-metrics"))),
]  # fmt: skip


@pytest.fixture
def findings(tmp_path):
    def findings(*objects):
        entries, release = read_input([write(tmp_path, *objects)])
        return lint(entries, release=release)

    return findings


@pytest.mark.parametrize(
    ("rule", "severity", "text", "fires", "near_miss"), CASES, ids=[each[0] for each in CASES]
)
def test_a_rule_fires_and_its_near_miss_does_not(findings, rule, severity, text, fires, near_miss):
    [found] = findings(*fires)
    assert (found.rule, found.severity) == (rule, severity)
    assert text in found.message
    assert findings(*near_miss) == []


def test_every_rule_has_a_case_and_is_in_the_manual():
    documented = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs" / "lint.md").read_text(), re.M)
    assert set(RULES) == {case[0] for case in CASES} == set(documented)


def test_every_fault_is_reported_once_beside_what_still_can_be_told(findings):
    wrong = web(
        3,
        affinity=node_affinity("cores", "Gt", 4) | apart_from("web", weight=1),
        tolerations=[{"operator": "Equal"}, "all"],
        overhead={"memory": "1GB"},
    )
    found = {(each.rule, each.path.rpartition(".")[2]) for each in findings(*NODES, wrong)}
    assert found == {
        *(
            ("invalid-field", each)
            for each in ("values[0]", "operator", "tolerations[1]", "memory")
        ),
        ("unknown-field", "weight"),
        ("rollout-deadlock", f"{REQUIRED}[0]"),
    }


def test_an_invalid_running_pod_is_still_examined(findings):
    invalid = running("a", "n0", topologySpreadConstraints=spread("web", "rack", minDomains=0))
    assert "invalid-field" in {each.rule for each in findings(*NODES, invalid)}


def test_a_cluster_is_only_the_background_of_files(findings):
    cluster = snapshot_of(node("n"), deployment("old", nodeSelector={"gone": "x"}))
    assert [each.object for each in findings(cluster)] == ["Deployment default/old"]
    assert findings(cluster, web()) == []


@pytest.mark.parametrize(
    ("word", "known", "meant"),
    [
        ("sdd", "ssd", "ssd"), ("Linux", "linux", "linux"), ("node_type", "node-type", "node-type"),
        ("us-east1a", "us-east-1a", "us-east-1a"), ("us-east-1d", "us-east-1a", None),
        ("node-7", "node-1", None), ("v2", "v1", None), ("db", "lb", None),
        ("amd64", "arm64", None),
    ],
)  # fmt: skip
def test_a_slip_is_told_from_a_sibling(word, known, meant):
    assert meant_by(word, [known]) == meant


def test_the_command_gives_files_lines_and_an_exit_code():
    path = EXAMPLES / "lint" / "mistakes.yaml"
    result = invoke("lint", "-f", path, "-f", EXAMPLES / "demo" / "nodes.yaml", "-o", "json")
    found = [(f["rule"], f["file"], f["line"]) for f in json.loads(result.stdout)["findings"]]
    assert result.exit_code == 1
    assert found == [
        ("rollout-deadlock", str(path), 20),
        ("misspelt-topology-key", str(path), 24),
        ("contradiction", str(path), 44),
    ]


def test_warnings_fail_only_a_strict_run(tmp_path):
    given = ("lint", "-f", write(tmp_path, web(affinity=apart_from("wbe"))))
    options = [], ["--strict"], ["--strict", "--ignore", "misspelt-label"]
    assert [invoke(*given, *each).exit_code for each in options] == [0, 1, 0]
    with pytest.raises(InputError, match="did you mean misspelt-label"):
        invoke(*given, "--ignore", "misspelled-label")


def test_users_text_stays_text():
    result = invoke("lint", "-f", "-", stdin=json.dumps(pod("a\x1b[2J\nb")))
    assert "\x1b" not in result.stdout
    assert result.stdout.startswith("<stdin>:1: error: Pod default/a\\x1b[2J\\nb [invalid-field]")


MADE_TO_FAIL = {
    "demo/4-one-per-zone.yaml": {"too-few-domains"},
    "questions/four-in-three-zones.yaml": {"too-few-domains"},
    "lint/mistakes.yaml": {"contradiction", "misspelt-topology-key", "rollout-deadlock"},
}
# examples/migration holds no workloads, and e2e/test_migration.py applies it.
EXAMPLE_FILES = sorted({*EXAMPLES.rglob("*.yaml")} - {*EXAMPLES.glob("migration/*")})


@pytest.mark.parametrize("path", EXAMPLE_FILES, ids=lambda path: str(path.relative_to(EXAMPLES)))
def test_the_examples_lint_clean_except_those_made_to_fail(path):
    entries = read_entries([path])
    nodes = path.with_name("nodes.yaml")
    entries += read_entries([nodes if nodes.exists() else EXAMPLES / "demo" / "nodes.yaml"])
    expected = MADE_TO_FAIL.get(str(path.relative_to(EXAMPLES)), set())
    assert {each.rule for each in lint(entries)} == expected


def test_the_benchmarks_template_lints_clean_once_it_is_filled_in(findings):
    [example] = read_documents(EXAMPLES / "bench-template.yaml")
    template = json.loads(json.dumps(example["template"]).replace("$(GROUP)", "g"))
    assert findings(*NODES, web(labels=template["metadata"]["labels"], **template["spec"])) == []
