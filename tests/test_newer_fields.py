"""Fields of releases after 1.34 that decide where a pod may go. They need no flag."""

import json
from pathlib import Path

import pytest

from scheduler import InputError, explain
from scheduler.loader.formats.documents import read_documents
from tests.support.asking import ask, run
from tests.support.driver import Driver, record_of
from tests.support.objects import configuration, node, pod

INPUTS = Path(__file__).parent / "newer"
UNDECLARED = "node(s) didn't match Pod's required features"

MAIN = {"name": "main", "image": "app:1"}
RULE = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [88]}}
RESTARTING = {"name": "r", "image": "i", "restartPolicy": "Never", "restartPolicyRules": [RULE]}
MOUNTS = [{"name": "v", "mountPath": "/a"}, {"name": "v", "bindMountOptions": ["noexec"]}]
RESTART = "RestartAllContainersOnContainerExits"
USER_NAMESPACE = {"hostNetwork": True, "hostUsers": False}
NEEDS = [
    (RESTART, {"containers": [MAIN, RESTARTING]}),
    (RESTART, {"initContainers": [RESTARTING]}),
    ("UserNamespacesHostNetworkSupport", USER_NAMESPACE),
    ("VolumeBindMountOptions", {"containers": [MAIN | {"volumeMounts": MOUNTS}]}),
]


def declaring(name, *features, **options):
    item = node(name, **options)
    item["status"]["declaredFeatures"] = list(features)
    return item


def through_a_snapshot(objects):
    return json.loads(run(objects, "snapshot").stdout)["items"]


def findings(objects, release="1.37"):
    flags = ["--kubernetes-version", release] if release else []
    found = json.loads(run(objects, "lint", "-o", "json", *flags).stdout)["findings"]
    return [(each["rule"], each["path"]) for each in found]


@pytest.mark.parametrize("saved", [False, True], ids=["file", "snapshot"])
@pytest.mark.parametrize(
    ("name", "placed", "why"),
    [
        ("declared-features", {"default/new": "new"}, None),
        ("gt", {"default/new": "n1"}, None),
        ("pod-level-resize", {}, "1 Insufficient cpu"),
        ("gang", {}, "gang default/gang cannot start: 2 of 3 members fit"),
    ],
)
def test_simulate(name, placed, why, saved):
    objects = read_documents(INPUTS / f"{name}.yaml")
    answer = ask(
        through_a_snapshot(objects) if saved else objects, "simulate", code=int(not placed)
    )
    assert answer["placed"] == placed
    assert all(why in message for message in answer["pending"].values())


@pytest.mark.parametrize("name", ["declared-features", "gt", "pod-level-resize", "gang"])
def test_lint_knows_the_fields(name):
    assert findings(read_documents(INPUTS / f"{name}.yaml")) == []


def test_a_device_class_serves_an_extended_resource():
    objects = [node("node-1"), *read_documents(INPUTS / "dra-extended-resource.yaml")]
    for each in (objects, through_a_snapshot(objects)):
        assert list(ask(each, "simulate")["placed"].values()) == ["node-1", "node-1"]


@pytest.mark.parametrize(("feature", "spec"), NEEDS)
def test_a_node_must_declare_what_the_pod_needs(feature, spec):
    nodes = [node("old"), declaring("other", "Other"), declaring("new", "Other", feature)]
    for *cluster, needy in (
        [*nodes, pod("p", **spec)],
        through_a_snapshot([*nodes, pod("p", **spec)]),
    ):
        found = explain(cluster, needy)
        assert (found.node, found.rejected) == ("new", {"old": [UNDECLARED], "other": [UNDECLARED]})


@pytest.mark.parametrize(
    "spec",
    [
        {"hostNetwork": True},
        {"hostUsers": False},
        {"containers": [RESTARTING | {"restartPolicyRules": [RULE | {"action": "Restart"}]}]},
        {"containers": [MAIN | {"volumeMounts": MOUNTS[:1]}]},
        {"resources": {"requests": {"cpu": "1"}}},
    ],
)
def test_an_ordinary_pod_needs_no_declaration(spec):
    assert explain([node("old")], pod("p", **spec)).node == "old"


def test_no_node_of_1_35_could_declare_user_namespaces_on_the_host_network():
    needy = pod("p", **USER_NAMESPACE)
    assert explain([node("n")], needy, kubernetes_version="1.35").node == "n"
    assert explain([node("n")], needy, kubernetes_version="1.36").node is None


def test_missing_features_are_blamed_last_and_no_eviction_helps():
    cluster = [node("full", cpu="1"), node("free"), pod("low", cpu="1", nodeName="full")]
    needy = pod("p", priority=9, initContainers=[RESTARTING], **USER_NAMESPACE)
    found = explain(cluster, needy)
    assert found.message.startswith(f"0/2 nodes are available: 1 Insufficient cpu, 1 {UNDECLARED}.")
    assert found.victims == []
    causes = ask([declaring("n", RESTART), needy], "explain", "p", code=1)["causes"]
    assert [each["rule"] for each in causes] == [
        "a need for the feature UserNamespacesHostNetworkSupport"
    ]


def test_the_plugin_can_be_configured_by_upstreams_name():
    entry = [{"name": "NodeDeclaredFeatures"}]
    needy = pod("p", initContainers=[RESTARTING])
    off = {"multiPoint": {"disabled": entry}}
    on = off | {"preFilter": {"enabled": entry}, "filter": {"enabled": entry}}
    assert explain([node("n")], needy, configuration({"plugins": off})).node == "n"
    assert explain([node("n")], needy, configuration({"plugins": on})).node is None


def test_a_waiting_pod_wakes_when_a_node_declares_its_feature():
    driver = Driver(node("n"), pod("p", initContainers=[RESTARTING]))
    assert driver.binds() == {}
    driver.put(declaring("n", "Other"))
    assert driver.run(20) == []
    driver.put(declaring("n", "Other", RESTART))
    assert driver.binds() == {"p": "n"}


def resizing(wanted, actuated, allocated, reason=None):
    item = pod("old", nodeName="n", resources={"requests": {"cpu": wanted}} if wanted else {})
    status = {"allocatedResources": {"cpu": allocated, "memory": "9Gi"}}
    if actuated:
        status["resources"] = {"requests": {"cpu": actuated}}
    if reason:
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return item | {"status": status}


@pytest.mark.parametrize(
    ("state", "millicores"),
    [
        (("1", "3", "2"), 3000),
        (("1", "2", "3"), 3000),
        (("3", "1", "1", "Deferred"), 3000),
        (("9", "1", "2", "Infeasible"), 2000),
        (("1", None, "3"), 1000),
        ((None, "3", "3"), 100),
    ],
)
def test_what_a_pod_holds_during_a_pod_level_resize(state, millicores):
    assert record_of(resizing(*state))[1].requests == {"cpu": millicores, "memory": 100 * 2**20}


def test_a_waiting_pod_wakes_when_a_pod_level_resize_ends():
    driver = Driver(node("n"), resizing("1", "3", "3"), pod("p", cpu="3"))
    assert driver.binds() == {}
    driver.put(resizing("1", "1", "1"))
    assert driver.binds(2) == {"p": "n"}


def tainted(*values, effect="NoSchedule"):
    taints = ({"key": "sla", "value": value, "effect": effect} for value in values)
    return [node(f"n{taint['value']}", taints=[taint]) for taint in taints]


def tolerating(operator, value, key="sla"):
    return pod("p", tolerations=[{"key": key, "operator": operator, "value": value}])


@pytest.mark.parametrize(
    ("operator", "bound", "feasible"),
    [
        ("Gt", "900", ["n1000"]),
        ("Lt", "900", ["n0", "n95"]),
        ("Gt", "-1", ["n0", "n1000", "n900", "n95"]),
    ],
)
def test_numeric_tolerations(operator, bound, feasible):
    nodes = tainted("0", "95", "900", "1000", "0950", "high", "", str(2**63))
    assert explain(nodes, tolerating(operator, bound)).feasible == feasible
    assert explain(nodes, tolerating(operator, bound, "other")).feasible == []


def test_numeric_tolerations_count_in_the_score():
    scores = explain(tainted("1", "3", effect="PreferNoSchedule"), tolerating("Gt", "2")).scores
    assert {name: each["TaintToleration"] for name, each in scores.items()} == {"n1": 0, "n3": 300}


@pytest.mark.parametrize("bound", ["", "high", "+1", "01", "-0", "1.5", "None", str(2**63)])
def test_a_numeric_toleration_needs_a_plain_integer(bound):
    with pytest.raises(InputError, match=r"tolerations\[0\].value: Lt needs a whole number"):
        explain([], tolerating("Lt", bound))
    assert findings([tolerating("Lt", bound)]) == [("invalid-field", "spec.tolerations[0].value")]


def test_lint_finds_a_comparison_with_a_taint_that_is_no_number():
    assert findings([*tainted("5"), tolerating("Gt", "-1")]) == []
    assert findings([*tainted("5", "05"), tolerating("Gt", "-1")]) == [
        ("non-numeric-comparison", "spec.tolerations[0]")
    ]


@pytest.mark.parametrize(
    ("item", "path", "last_without", "first_with"),
    [
        (
            tolerating("Gt", "1", "node.kubernetes.io/a"),
            "spec.tolerations[0].operator",
            "1.34",
            "1.35",
        ),
        (pod("p", initContainers=[RESTARTING]), "spec", "1.34", "1.35"),
        (pod("p", schedulingGroup={"podGroupName": "g"}), "spec.schedulingGroup", "1.35", "1.36"),
    ],
)
def test_lint_finds_a_field_that_the_release_lacks(item, path, last_without, first_with):
    assert findings([item], last_without) == [("newer-field", path)]
    assert findings([item], first_with) == []
    assert findings([item], release=None) == [("newer-field", path)]


def test_lint_says_which_release_it_assumes():
    result = run([tolerating("Gt", "900")], "lint")
    assert result.exit_code == 1
    assert "Gt needs Kubernetes 1.35, and lint assumes 1.34" in result.stdout
    assert "--kubernetes-version" in result.stdout
