"""Files on top of a cluster, and input that would mislead without a word."""

import json
import re

import pytest

from scheduler import InputError
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import read_objects
from tests.support.asking import ask, run, saved, workload, zoned
from tests.support.files import invoke, snapshot_of
from tests.support.generate import make
from tests.support.objects import claim, mounting, node, pod


def snapshot(tmp_path, deployed):
    """The cluster in which this workload runs, with every pod on the first node."""
    objects = expand(read_objects([saved(tmp_path, *zoned("a"), deployed)]))
    items = [each.body for each in objects.entries("Node", "ReplicaSet", "Pod", deployed["kind"])]
    for item in items:
        if item["kind"] == "Pod":
            item["spec"]["nodeName"] = "n1"
        elif item["kind"] == "ReplicaSet":
            template = deployed["spec"]["template"]
            labels = item["spec"]["selector"]["matchLabels"]
            item["spec"] |= {"template": template | {"metadata": {"labels": labels}}, "replicas": 0}
    text = json.dumps(snapshot_of(*items))
    # A controller's hash is never the one that we make up for a new revision.
    for made_up in re.findall('"pod-template-hash": "(.*?)"', text):
        text = text.replace(made_up, "5d4f8")
    (tmp_path / "snapshot.json").write_text(text)
    return tmp_path / "snapshot.json"


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_file_on_top_of_a_cluster_is_answered_for_as_rolled_out(tmp_path, kind):
    cluster = ("-f", snapshot(tmp_path, workload("web", 3, kind, cpu="1")))

    def placed(*objects, code=0):
        return list(ask(objects, "simulate", *cluster, code=code)["placed"])

    assert placed(workload("web", 3, kind, cpu="1")) == []
    assert placed(workload("web", 4, kind, cpu="1")) == ["default/web-3"]
    assert len(placed(workload("web", 3, kind, cpu="2"), code=1)) == 2
    assert placed(workload("web", 1, kind, cpu="1"), pod("big", cpu="3")) == ["default/big"]


def test_capacity_counts_the_room_that_scaling_down_frees(tmp_path):
    cluster = ("-f", snapshot(tmp_path, workload("web", 3, cpu="1")))
    question = ("capacity", "--workload", saved(tmp_path, pod("p", cpu="1")), *cluster)
    assert [ask([workload("web", n, cpu="1")], *question)["fits"] for n in (3, 1)] == [1, 3]


def test_a_changed_daemon_set_replaces_its_pods(tmp_path):
    cluster = ("-f", snapshot(tmp_path, workload("agent", None, "DaemonSet")))
    assert ask([workload("agent", None, "DaemonSet")], "simulate", *cluster)["placed"] == {}
    larger = [workload("agent", None, "DaemonSet", cpu="5")]
    assert list(ask(larger, "simulate", *cluster, code=1)["pending"]) == ["default/agent-n1"]


BARE_NODE = make("v1", "Node", "bare", status={"allocatable": {"cpu": "1"}})
ROLLOUT = workload("web", 1) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}


@pytest.mark.parametrize(
    ("objects", "command", "warning"),
    [
        ([BARE_NODE], "simulate", "no pod fits on bare: status.allocatable.pods is missing"),
        ([BARE_NODE], "simulate", "rules by kubernetes.io/hostname pass over bare"),
        ([ROLLOUT], "simulate", "the pods of this Rollout are left out"),
        ([make("apps/v1", "Deployment", "patch", spec={})], "simulate", "has no pod template"),
        ([pod("p", volumes=mounting("c")), claim("c", "gp3")], "simulate", "add its StorageClass"),
        ([pod("p")], "drain-check", "Without a nodeName, these hold no node: p"),
    ],
)
def test_what_is_left_out_or_missing_is_said(objects, command, warning):
    assert warning in run([node("a"), *objects], command).stderr


def test_a_replica_on_a_node_that_does_not_exist_is_not_placed():
    answer = ask([node("a"), workload("web", 1, nodeName="b")], "simulate", code=1)
    assert answer["pending"] == {"default/web-0": 'spec.nodeName: node "b" not found'}


def test_a_new_node_lacks_the_passing_taints_of_the_one_that_it_copies():
    lost = node("a", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    answer = ask([lost, pod("p")], "simulate", "--node-template", "a")
    assert answer["placed"] == {"default/p": "a-new-1"}


def test_a_label_may_be_repeated_with_the_same_value(tmp_path):
    path = tmp_path / "node.yaml"
    path.write_text("kind: Node\nmetadata:\n  name: a\n  labels:\n    x: b\n    x: b\n")
    assert read_objects([path]).records[0][1].labels == {"x": "b"}


def test_an_unset_variable_does_not_read_the_current_folder():
    with pytest.raises(InputError, match="name is empty"):
        invoke("lint", "-f", "")
