"""`tessera explain`."""

import gzip
import json
import sys
from pathlib import Path

import pytest
import yaml

from scheduler import InputError, explain
from scheduler.analysis.why.diagnosis import diagnose
from scheduler.cli.main import main
from scheduler.loader.configuration import load_config
from scheduler.sim.objects import ObjectSet
from tests.support.asking import ask, on_port, run, running, saved, spread, workload, zoned
from tests.support.generate import PREFERRED, REQUIRED, ZONE
from tests.support.objects import (
    apart_from,
    beside,
    claim,
    configuration,
    local_volume,
    mounting,
    node,
    node_affinity,
    pod,
    term,
    waiting_class,
)

with gzip.open(Path(__file__).parent / "conformance" / "cases.jsonl.gz") as lines:
    CASES = [json.loads(line) for line in lines]
TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


def findings(answer):
    return {cause["rule"]: cause["nodes"] for cause in answer["causes"]}


def changes(answer):
    return {each["change"]: each["node"] for each in answer["relaxations"]}


@pytest.mark.parametrize("case", CASES[::3], ids=lambda case: case["name"])
@pytest.mark.slow
def test_the_words_agree_with_kube_schedulers_decisions(case):
    metadata = case["pod"]["metadata"]
    objects, config = ObjectSet([*case["objects"], case["pod"]]), load_config(case["config"])
    found = diagnose(objects, config, metadata["name"], metadata.get("namespace"), 99).to_dict()

    assert explain(case["objects"], case["pod"], case["config"]).to_dict().items() <= found.items()
    if found["reason"] != "SchedulerError":
        assert {name for each in found["causes"] for name in each["nodes"]} == set(
            found["rejected"]
        )
    for ranked in found["ranking"]:
        weighted = {name: each["weighted"] for name, each in ranked["scores"].items()}
        assert weighted == found["scores"][ranked["node"]]
    assert [each["node"] for each in found["ranking"][:1]] in ([], [found["node"]])


@pytest.mark.parametrize(
    ("others", "spec", "rule", "finding", "change"),
    [
        ([node("n", {"disk": "hdd"})], {"nodeSelector": {"disk": "ssd"}},
         "nodeSelector disk=ssd", "disk=hdd", "drop nodeSelector disk=ssd"),
        ([node("n", {"cores": "8"})], {"affinity": node_affinity("cores", "Gt", "high")},
         "node affinity cores > high", "cores=8", "drop node affinity cores > high"),
        ([node("n")], {"affinity": node_affinity("gpu", "Exists")},
         "node affinity gpu exists", "no label gpu", "drop node affinity gpu exists"),
        ([node("n", taints=[TAINT])], {}, "no toleration of the taint dedicated",
         "dedicated=db:NoSchedule", "tolerate dedicated=db:NoSchedule"),
        ([node("n", unschedulable=True)], {}, "the node is cordoned", "", "uncordon n"),
        ([node("n"), running("r", "n", cpu="2500m")], {"cpu": "2"}, "a request for 2 of cpu",
         "short by 500m: 1500m of 4 free", "lower the request for cpu from 2 to 1500m"),
        ([node("n")], {"memory": "9Gi"}, "a request for 9Gi of memory",
         "short by 1Gi: 8Gi of 8Gi free", "lower the request for memory from 9Gi to 8Gi"),
        ([node("n", pods="1"), running("r", "n")], {},
         "the node's limit of pods", "runs 1 of 1", None),
        ([node("n"), running("r", "n", containers=on_port(80))], {"containers": on_port(80)},
         "host port 80/TCP", "held by default/r", "drop host port 80/TCP"),
        ([node("n"), running("r", "n")], {"affinity": apart_from("r")},
         "pod anti-affinity to app=r per kubernetes.io/hostname", "default/r runs there",
         "drop pod anti-affinity to app=r per kubernetes.io/hostname"),
        ([node("n"), running("r", "n", affinity=apart_from("p"))], {},
         "a running pod's anti-affinity to app=p per kubernetes.io/hostname",
         "default/r runs there",
         "drop pod anti-affinity to app=p per kubernetes.io/hostname from default/r"),
        ([node("n", {ZONE: "a"})], {"affinity": beside("r", ZONE)},
         f"pod affinity to app=r per {ZONE}", f"no such pod in {ZONE}=a",
         f"drop pod affinity to app=r per {ZONE}"),
        ([node("n")], {"topologySpreadConstraints": spread("p")},
         f"spread over {ZONE} with maxSkew 1", f"no label {ZONE}",
         f"drop spread over {ZONE} with maxSkew 1"),
        ([node("n")], {"volumes": mounting("gone")},
         'persistentvolumeclaim "gone" not found', "", "do without claim gone"),
    ],
)  # fmt: skip
def test_each_obstacle_is_named_with_its_cure(others, spec, rule, finding, change):
    answer = ask([*others, pod("p", {"app": "p"}, **spec)], "explain", "p", code=1)
    assert findings(answer) == {rule: {"n": finding}}
    assert changes(answer) == ({change: "n"} if change else {})


def test_two_obstacles_on_one_node_are_both_shown_and_neither_is_a_cure():
    objects = [node("n", taints=[TAINT]), pod("p", nodeSelector={"disk": "ssd"})]
    answer = ask(objects, "explain", "p", code=1)
    assert [each["field"] for each in answer["causes"]] == [None, "spec.nodeSelector.disk"]
    assert answer["relaxations"] == []


def test_an_expression_is_not_blamed_where_another_alternative_matches():
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [z]}]} for z in "ab"]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    answer = ask(
        [*zoned(), pod("p", affinity=affinity, nodeSelector={"x": "y"})], "explain", "p", code=1
    )
    assert [sorted(nodes) for nodes in findings(answer).values()] == [
        ["n1", "n2", "n3"],
        ["n3"],
        ["n3"],
    ]


def test_skew_and_a_volumes_reach():
    volume = local_volume("v", "manual", "n1")
    data = claim("data", "manual")
    data["spec"]["volumeName"] = "v"
    data["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    subject = pod(
        "p", {"app": "p"}, volumes=mounting("data"), topologySpreadConstraints=spread("p")
    )
    objects = [
        *zoned("ab"),
        waiting_class("manual"),
        volume,
        data,
        running("r", "n1", "p"),
        subject,
    ]
    answer = ask(objects, "explain", "p", code=1)
    assert list(findings(answer).values()) == [
        {"n2": "kubernetes.io/hostname=n2"},
        {"n1": f"{ZONE}=a has 1 matching pod, and the emptiest domain 0"},
    ]
    assert list(changes(answer).values()) == ["n1", "n2"]


def test_claims_are_named_with_the_pod_that_has_them():
    data = claim("data", "manual")
    data["spec"]["accessModes"] = ["ReadWriteOncePod"]
    users = [running("r", "n", volumes=mounting("data")), pod("p", volumes=mounting("data"))]
    answer = ask([node("n"), waiting_class("manual"), data, *users], "explain", "p", code=1)
    assert findings(answer) == {
        "claim data, which is ReadWriteOncePod": {"n": "in use by default/r"},
        "a volume for claim data": {"n": "no free volume is in reach, and none can be made there"},
    }


def test_a_profiles_added_affinity_is_a_cause_and_a_cure(tmp_path):
    added = {"addedAffinity": node_affinity("pool", "In", "ours")["nodeAffinity"]}
    profile = {"pluginConfig": [{"name": "NodeAffinity", "args": added}]}
    (tmp_path / "c.json").write_text(json.dumps(configuration(profile)))
    answer = ask([node("n"), pod("p")], "explain", "p", "--config", tmp_path / "c.json", code=1)
    assert findings(answer) == {"the profile's node affinity pool=ours": {"n": "no label pool"}}
    assert changes(answer) == {"drop the configuration's arguments of NodeAffinity": "n"}


def test_a_stored_pod_that_fits_points_to_its_scheduler():
    subject = pod("p", schedulerName="absent")
    subject["metadata"]["resourceVersion"] = "1"
    assert "scheduler, absent, running" in ask([node("n"), subject], "explain", "p")["warnings"][-1]


def test_many_nodes_fit_a_screen():
    nodes = [node(f"n{i}", {"id": str(i)}, taints=[TAINT | {"key": f"t{i}"}]) for i in range(300)]
    text = run([*nodes, pod("p", nodeSelector={"id": "x"}, cpu="5")], "explain", "p").stdout
    assert len(text.splitlines()) < 40
    assert "300 nodes: nodeSelector id=x" in text


def test_scores_are_raw_normalised_and_weighted():
    def wants(weight, zone):
        expression = {"key": ZONE, "operator": "In", "values": [zone]}
        return {"weight": weight, "preference": {"matchExpressions": [expression]}}

    affinity = {"nodeAffinity": {PREFERRED: [wants(40, "b"), wants(10, "c")]}}
    plugin = Path(__file__).parents[1] / "examples" / "tight_pack.py"
    answer = ask(
        [*zoned(), pod("p", cpu="2", memory="4Gi", affinity=affinity)],
        "explain",
        "p",
        "--plugin",
        plugin,
    )
    assert [each["node"] for each in answer["ranking"]] == ["n2", "n3", "n1"]
    scores = answer["ranking"][1]["scores"]
    assert scores["NodeAffinity"] == {"raw": 10, "normalised": 25, "weight": 2, "weighted": 50}
    assert scores["tight_pack"]["raw"] == pytest.approx(0.5)


def test_a_bound_pod_whose_node_has_changed():
    preferred = {"podAntiAffinity": {PREFERRED: [{"weight": 5, "podAffinityTerm": term("r")}]}}
    subject = running("p", "n", nodeSelector={"disk": "ssd"}, affinity=preferred)
    answer = ask([node("n", {"disk": "hdd"}), running("r", "n"), subject], "explain", "p", code=1)
    assert findings(answer) == {"nodeSelector disk=ssd": {"n": "disk=hdd"}}
    assert answer["bound"]["missed_preferences"] == [
        "pod anti-affinity to app=r per kubernetes.io/hostname (weight 5)"
    ]
    assert "nodeName may have bypassed" in answer["bound"]["notes"][0]


def test_a_bound_pod_is_not_in_its_own_way_and_a_cordon_breaks_no_rule():
    subject = running("p", "n", cpu="4", affinity=apart_from("p"))
    answer = ask([node("n", unschedulable=True), subject], "explain", "pod/p")
    assert (answer["bound"]["meets_rules"], answer["causes"]) == (True, [])


def test_gates_and_preemption():
    gated = ask([node("n"), pod("p", schedulingGates=[{"name": "g"}])], "explain", "p", code=1)
    assert (gated["reason"], changes(gated)) == ("SchedulingGated", {"lift the gates: g": "n"})
    crowded = [node("n"), running("r", "n", cpu="4"), pod("p", priority=9)]
    assert "It would preempt default/r on n." in run(crowded, "explain", "p").stdout


def test_a_users_filter_is_a_cause_and_a_cure(tmp_path):
    (tmp_path / "closed.py").write_text(
        "from scheduler import node_filter\n"
        "@node_filter\n"
        "def closed(pod, nodes):\n"
        "    yield 'shut \\x1b[2J', True\n"
    )
    arguments = [node("n"), pod("p")], "explain", "p", "--plugin", tmp_path / "closed.py"
    assert changes(ask(*arguments, code=1)) == {"disable the filter closed": "n"}
    assert "shut \\x1b[2J" in run(*arguments).stdout


def test_a_pod_gets_its_own_profile_or_kube_schedulers(tmp_path):
    lax = {
        "schedulerName": "lax",
        "plugins": {"filter": {"disabled": [{"name": "TaintToleration"}]}},
    }
    (tmp_path / "c.json").write_text(json.dumps(configuration({"schedulerName": "first"}, lax)))
    objects = [
        node("n", taints=[TAINT]),
        pod("a", schedulerName="lax"),
        pod("b", schedulerName="x"),
    ]
    assert ask(objects, "explain", "a", "--config", tmp_path / "c.json")["profile"] == "lax"
    other = ask(objects, "explain", "b", "--config", tmp_path / "c.json", code=1)
    assert other["profile"] == "kube-scheduler"
    assert "configuration of the scheduler x is not known" in other["warnings"][0]


def test_a_replica_meets_those_before_it():
    objects = [*zoned(), workload("web", 3, affinity=apart_from("web"))]
    placed = ask(objects, "simulate")["placed"]
    for i in range(3):
        answer = ask(objects, "explain", f"web-{i}")
        assert (answer["node"], len(answer["feasible"])) == (placed[f"default/web-{i}"], 3 - i)


def test_names_and_namespaces():
    objects = [node("n"), pod("web", namespace="blue"), pod("web", namespace="green")]
    assert ask(objects, "explain", "web", "-n", "blue")["pod"] == "blue/web"
    assert yaml.safe_load(run(objects, "explain", "green/web", "-o", "yaml").stdout)["node"] == "n"
    with pytest.raises(InputError, match="no pod default/web; did you mean blue/web, green/web"):
        run(objects, "explain", "web")


@pytest.mark.parametrize("program", ["tessera", "kubectl-tessera"])
def test_usage_names_the_program_as_it_was_called(monkeypatch, capsys, tmp_path, program):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(
        sys, "argv", [str(tmp_path / program), "explain", "-f", str(saved(tmp_path, node("n")))]
    )
    with pytest.raises(SystemExit, match="2"):
        main()
    assert f"Usage: {program.replace('-', ' ')} explain" in capsys.readouterr().err
