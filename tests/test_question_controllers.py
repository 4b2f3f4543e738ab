"""What the controllers do around scheduling: replacements, counts, order, budgets and new nodes."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.errors import InputError
from scheduler.lab import compare
from tests.support.asking import (
    ask,
    autoscaler,
    budget,
    limit_range,
    quota,
    run,
    running,
    saved,
    sized,
    workload,
)
from tests.support.files import snapshot_of
from tests.support.generate import HOST, make
from tests.support.objects import (
    apart_from,
    claim,
    configuration,
    local_volume,
    mounting,
    node,
    node_affinity,
    pod,
)
from tests.support.work import lines_run

NODES = [node("a"), node("b")]
NOT_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


def member(name, on, kind="ReplicaSet", **spec):
    app = name.rpartition("-")[0]
    return running(name, on, app, owner=kind, schedulerName="default-scheduler", **spec)


def blockers(*objects):
    found = ask([*objects], "drain-check")["nodes"]["a"]["blockers"]
    return {each["pod"].removeprefix("default/"): each["reason"] for each in found}


def warnings(objects, *command):
    return run(objects, *command).stderr


class TestReplacements:
    @pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "Job"])
    def test_take_the_templates_rules(self, kind):
        owner = workload("web", None if kind == "Job" else 1, kind, nodeSelector={"gone": "yes"})
        objects = [*NODES, owner, member("web-0", "a", kind)]
        assert "node affinity/selector" in blockers(*objects)["web-0"]
        assert "default/web-0" in ask(objects, "simulate", "--without", "a", code=1)["pending"]

    def test_of_a_victim_do_too(self):
        urgent = pod("urgent", cpu="4", priority=9, nodeSelector={HOST: "a"})
        objects = [*NODES, workload("web", 1, "ReplicaSet", cpu="5"), member("web-0", "a", cpu="1")]
        assert list(ask([*objects, urgent], "simulate", code=1)["pending"]) == ["default/web-0"]

    def test_keep_injected_containers(self):
        main, proxy = sized({"cpu": "1"}), sized({"cpu": "2"}, name="proxy")
        owner = workload("web", 1, "ReplicaSet", containers=[main])
        meshed = member("web-0", "a", containers=[main, proxy])
        objects = [snapshot_of(node("a"), node("b", cpu="2"), owner, meshed)]
        assert "Insufficient cpu" in blockers(*objects)["web-0"]
        assert ask(objects, "capacity", "--workload", "rs/web")["fits"] == 0

    @pytest.mark.parametrize(("cpu", "warned"), [("2", 1), ("1", 0)])
    @pytest.mark.parametrize("command", [("simulate",), ("capacity", "--workload", "rs/web")])
    def test_new_replicas_that_are_smaller_than_the_running_are_named(self, cpu, warned, command):
        objects = [*NODES, workload("web", 2, "ReplicaSet", cpu="1"), member("web-0", "a", cpu=cpu)]
        found = ask(objects, *command)["warnings"]
        assert sum("request more than its template" in each for each in found) == warned

    def test_below_a_partition_keep_the_old_template(self):
        fields = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
        owner = workload("db", 2, "StatefulSet", fields, cpu="9")
        pods = [member(f"db-{i}", "a", "StatefulSet") for i in range(2)]
        assert list(blockers(*NODES, owner, *pods)) == ["db-1"]

    def test_without_a_template_are_named_as_a_guess(self):
        assert "no pod template for default/web-0" in warnings(
            [*NODES, member("web-0", "a")], "drain-check"
        )

    def test_need_their_priority_class(self):
        owner = workload("web", 1, "ReplicaSet", priorityClassName="gone")
        other = make("scheduling.k8s.io/v1", "PriorityClass", "other", value=1)
        cluster = snapshot_of(*NODES, owner, member("web-0", "a"))
        assert blockers(cluster) == {}
        assert "no PriorityClass gone" in blockers(cluster, other)["web-0"]

    @pytest.mark.parametrize(
        ("bound", "held"),
        [
            (quota({"cpu": "2"}), 0),
            (quota({"cpu": "1"}), 1),
            (quota({"limits.cpu": "9"}), 1),
            (limit_range(max={"cpu": "500m"}), 1),
        ],
    )
    def test_go_through_admission(self, bound, held):
        pods = [member(f"web-{i}", name, cpu="1") for i, name in enumerate("ab")]
        many = [node(f"n{i}") for i in range(110)]
        found = blockers(*NODES, *many, workload("web", 2, "ReplicaSet", cpu="1"), *pods, bound)
        assert ["its replacement is not created" in each for each in found.values()] == [
            True
        ] * held


class TestCounts:
    @pytest.mark.parametrize(
        ("written", "live", "expected"),
        [(None, None, 3), (9, None, 5), (0, None, 0), (3, 4, 4), (None, 4, 4), (None, 9, 5)],
    )
    def test_an_autoscaler_owns_them(self, written, live, expected):
        cluster = [snapshot_of(workload("web", live))] if live else []
        objects = [*NODES, *cluster, workload("web", written), autoscaler("web", 3, 5)]
        assert len(ask(objects, "simulate")["placed"]) == expected

    def test_in_the_lab_too(self, tmp_path):
        file = saved(tmp_path, *NODES, workload("web"), autoscaler("web", 5, 9))
        lab = compare(["default"], manifests=[file], seeds=1, jobs=1)
        assert len(lab.pods("default", 0)) == 5

    @pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
    def test_a_lower_maximum_ends_running_pods(self, kind):
        pods = [member("web-0", "a", kind), member("web-1", "b", kind)]
        cluster = snapshot_of(
            *NODES, workload("web", 2, kind), *pods, budget("web", minAvailable=1)
        )
        assert blockers(cluster) == {}
        assert "1 healthy" in blockers(cluster, autoscaler("web", 1, 1, kind))["web-0"]

    def test_keda_does_too(self):
        spec = {"scaleTargetRef": {"name": "web"}, "minReplicaCount": 4}
        keda = make("keda.sh/v1alpha1", "ScaledObject", "web", "default", spec=spec)
        assert len(ask([*NODES, workload("web"), keda], "simulate")["placed"]) == 4

    @pytest.mark.parametrize(
        ("spec", "field"),
        [
            ({"minReplicaCount": -1}, "minReplicaCount"),
            ({"minReplicaCount": 3, "maxReplicaCount": 2}, "maxReplicaCount"),
            ({"scaleTargetRef": {}}, "scaleTargetRef.name"),
        ],
    )
    def test_a_scaled_object_that_keda_refuses_is_an_error(self, spec, field):
        spec = {"scaleTargetRef": {"name": "web"}} | spec
        keda = make("keda.sh/v1alpha1", "ScaledObject", "web", "default", spec=spec)
        with pytest.raises(InputError, match=f"ScaledObject default/web: spec.{field}"):
            run([*NODES, workload("web"), keda], "simulate")

    def test_so_is_an_autoscaler_without_a_target(self):
        with pytest.raises(InputError, match=r"spec\.scaleTargetRef\.kind: must not be empty"):
            run([*NODES, workload("web"), autoscaler("web", 2, 3, kind="")], "simulate")

    def test_pools_are_sized_for_the_autoscalers_minimum(self, tmp_path):
        chart = saved(tmp_path, workload("web", cpu="4"), autoscaler("web", 5, 9))
        found = ask(NODES, "capacity", "--workload", chart, "--node-template", "a")
        assert found["pools"]["a"]["nodes"] == 3


class TestOrder:
    @pytest.mark.parametrize(("policy", "pending"), [("OrderedReady", 1), ("Parallel", 3)])
    def test_in_simulate_and_in_the_lab(self, tmp_path, policy, pending):
        fields = {"podManagementPolicy": policy}
        objects = [*NODES, workload("db", 5, "StatefulSet", fields, affinity=apart_from("db"))]
        found = ask(objects, "simulate", code=1)
        assert (len(found["pending"]), len(found["not_created"])) == (pending, 3 - pending)
        grown = ask(objects, "capacity", "--node-template", "a")["pools"]["a"]
        assert (grown["nodes"], grown["pending"]) == (3, {})
        lab = compare(["default"], manifests=[saved(tmp_path, *objects)], seeds=1, jobs=1)
        assert sum(bool(each["attempts"]) for each in lab.pods("default", 0)) == 2 + pending

    def test_a_replacement_waits_for_an_earlier_pod_that_is_not_ready(self):
        first, second = (member(f"db-{i}", on, "StatefulSet") for i, on in enumerate("ba"))
        objects = [*NODES, workload("db", 2, "StatefulSet"), second]
        assert blockers(*objects, first) == {}
        assert "waits for db-0" in blockers(*objects, first | {"status": NOT_READY})["db-1"]

    def test_an_unready_pod_that_is_taken_to_recover_is_named(self):
        first, second = (member(f"db-{i}", "a", "StatefulSet") for i in range(2))
        objects = [*NODES, workload("db", 2, "StatefulSet"), second]
        assert not warnings([*objects, first], "drain-check")
        said = warnings([*objects, first | {"status": NOT_READY}], "drain-check")
        assert "Not Ready now: default/db-0" in said

    def test_so_is_one_that_has_failed(self):
        failed = member("db-0", "a", "StatefulSet") | {"status": {"phase": "Failed"}}
        said = warnings([*NODES, workload("db", 1, "StatefulSet"), failed], "simulate")
        assert "have ended or are ending: default/db-0" in said

    def test_costs_the_same_for_each_pod(self):
        def work(count):
            objects = [node("a", pods="999"), workload("db", count, "StatefulSet")]
            return lines_run(lambda: run(objects, "simulate"))

        assert work(200) < 10 * work(20)


class TestBudgets:
    @pytest.mark.parametrize("kind", ["DaemonSet", "Job"])
    @pytest.mark.parametrize(
        ("spec", "held"), [({"maxUnavailable": 2}, 1), ({"minAvailable": 1}, 0)]
    )
    def test_an_owner_without_a_scale_stops_the_count(self, kind, spec, held):
        pods = [member("web-0", "a"), member("web-1", "b", kind)]
        found = blockers(*NODES, *pods, budget("web", **spec))
        assert ["has no scale" in each for each in found.values()] == [True] * held

    def test_so_does_a_finished_job(self):
        done = member("web-1", "b", "Job") | {"status": {"phase": "Succeeded"}}
        assert blockers(*NODES, member("web-0", "a"), done, budget("web", maxUnavailable=1))

    def test_the_owners_count_is_expected_and_not_its_pods(self):
        owner = [workload("web", 3, "ReplicaSet"), quota({"pods": "2"})]
        pods = [member("web-0", "a"), member("web-1", "b")]
        found = blockers(*NODES, *owner, *pods, budget("web", maxUnavailable=1))
        assert "2 healthy, 2 required" in found["web-0"]

    def test_a_status_that_the_files_outdate_is_counted_again(self):
        status = {"disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1}
        pods = [member("web-0", "a"), member("web-1", "b")]
        owner, guard = workload("web", 2, "ReplicaSet"), budget("web", status, minAvailable=1)
        cluster = snapshot_of(*NODES, owner, *pods, guard)
        assert blockers(cluster) == {}
        assert "1 healthy" in blockers(cluster, workload("web", 1, "ReplicaSet"))["web-0"]

    def test_so_is_one_whose_new_replicas_get_no_node(self):
        status = {"disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1}
        pods = [member("web-0", "a"), member("web-1", "b"), quota({"pods": "2"})]
        owner, guard = workload("web", 2, "ReplicaSet"), budget("web", status, maxUnavailable=1)
        cluster = snapshot_of(*NODES, owner, *pods, guard)
        assert blockers(cluster) == {}
        assert "3 required" in blockers(cluster, workload("web", 4, "ReplicaSet"))["web-0"]

    def test_a_workload_whose_pods_all_wait_counts_too(self):
        guard = budget("web", maxUnavailable=1, selector={})
        objects = [*NODES, workload("web", 1, "ReplicaSet"), member("web-0", "a"), guard]
        assert blockers(*objects) == {}
        assert "2 required" in blockers(*objects, workload("huge", 2, cpu="9"))["web-0"]

    def test_preemption_counts_a_budget_that_has_no_status(self):
        pods = [member("free-0", "a", cpu="4"), member("kept-0", "b", cpu="4", priority=-1)]
        budgets = [budget("free", minAvailable=0), budget("kept", minAvailable=1)]
        found = ask(
            [*NODES, *pods, *budgets, pod("p", cpu="4", priority=9)], "explain", "p", code=1
        )
        assert found["victims"] == ["default/free-0"]


class TestProtectiveAnnotations:
    @pytest.mark.parametrize(
        ("value", "held", "warned"),
        [
            ("1h30m", 1, 0),
            ("1.5h", 1, 0),
            ("30m", 0, 0),
            ("false", 0, 0),
            ("yes", 0, 1),
            ("-2h", 0, 1),
        ],
    )
    def test_karpenters_duration_runs_from_the_pods_start(self, value, held, warned):
        started = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
        item = member("web-0", "a", annotations={"karpenter.sh/do-not-disrupt": value})
        objects = [*NODES, item | {"status": {"startTime": started}}]
        assert len(blockers(*objects)) == held
        assert ("not one that protects" in warnings(objects, "drain-check")) == warned

    def test_the_cluster_autoscaler_waits_for_completion(self):
        annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}
        assert blockers(*NODES, member("web-0", "a", annotations=annotations))

    @pytest.mark.parametrize(("safe", "warned"), [("x,y", False), ("x", True)])
    def test_local_storage_is_named_unless_all_of_it_is_safe(self, safe, warned):
        annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": safe}
        volumes = [{"name": name, "emptyDir": {}} for name in "xy"]
        objects = [*NODES, member("web-0", "a", annotations=annotations, volumes=volumes)]
        assert ("local storage" in warnings(objects, "drain-check")) == warned


class TestNewNodes:
    @staticmethod
    def disks(*equipment, count=5):
        fields = {"volumeClaimTemplates": [claim("data", "fast")]}
        storage_class = make(
            "storage.k8s.io/v1",
            "StorageClass",
            "fast",
            provisioner="lvm.example.com" if equipment else "kubernetes.io/no-provisioner",
            volumeBindingMode="WaitForFirstConsumer",
        )
        return [storage_class, workload("db", count, "StatefulSet", fields), *equipment]

    @staticmethod
    def driver(**spec):
        return make("storage.k8s.io/v1", "CSIDriver", "lvm.example.com", spec=spec)

    @pytest.mark.parametrize("in_a_file", [False, True])
    @pytest.mark.parametrize("what", ["static pod", "attach limit", "capacity", "local volume"])
    def test_have_what_their_template_has(self, tmp_path, what, in_a_file):
        limits = {"drivers": [{"name": "lvm.example.com", "allocatable": {"count": 1}}]}
        room = {"storageClassName": "fast", "capacity": "1500Mi"}
        room["nodeTopology"] = {"matchLabels": {"lvm.example.com/node": "t"}}
        cluster, own = {
            "static pod": (
                [workload("db", 5, cpu="2")],
                running("proxy", "t", owner="Node", cpu="1"),
            ),
            "attach limit": (
                self.disks(self.driver()),
                make("storage.k8s.io/v1", "CSINode", "t", spec=limits),
            ),
            "capacity": (
                self.disks(self.driver(storageCapacity=True)),
                make("storage.k8s.io/v1", "CSIStorageCapacity", "room", "default", **room),
            ),
            "local volume": (self.disks(), local_volume("disk", "fast", "t")),
        }[what]
        template = [node("t", {"lvm.example.com/node": "t"}), own]
        objects = cluster if in_a_file else cluster + template
        found = ask(
            objects, "capacity", "--node-template", saved(tmp_path, *template) if in_a_file else "t"
        )
        assert (found["pools"]["t"]["nodes"], found["pools"]["t"]["pending"]) == (4 + in_a_file, {})

    @staticmethod
    def room(topology):
        fields = {"storageClassName": "fast", "capacity": "1500Mi"}
        fields["nodeTopology"] = {"matchLabels": topology}
        return make("storage.k8s.io/v1", "CSIStorageCapacity", "room", "default", **fields)

    def test_capacity_that_is_not_respected_is_named(self):
        storage_class, db, driver = self.disks(self.driver(storageCapacity=True), count=1)
        objects = [node("t"), self.room({HOST: "t"}), db, driver]
        assert not warnings([*objects, storage_class], "simulate")
        at_once = storage_class | {"volumeBindingMode": "Immediate"}
        assert "taken to fit in its storage" in warnings([*objects, at_once], "simulate")
        db["spec"]["volumeClaimTemplates"].append(claim("log", "fast"))
        assert "but not together" in warnings([*objects, storage_class], "simulate")

    @pytest.mark.parametrize(
        ("label", "added", "pending"),
        [
            ({"x.io/host": "t"}, 2, 0),
            ({"x.io/node-id": "i-123"}, 2, 0),
            ({"disk-node": "true"}, 0, 2),
        ],
    )
    def test_get_their_own_capacity_unless_it_is_shared(self, label, added, pending):
        disks = self.disks(self.driver(storageCapacity=True), count=3)
        objects = [node("t", label), self.room(label), *disks]
        pool = ask(objects, "capacity", "--node-template", "t", code=int(pending > 0))["pools"]["t"]
        assert (pool["nodes"], len(pool["pending"])) == (added, pending)

    @pytest.mark.parametrize(("key", "value"), [("x.io/host", "t"), ("x.io/nodeid", "i-123")])
    def test_cannot_reach_their_templates_disk(self, key, value):
        disk, bound = local_volume("disk", "fast", "t"), claim("data", "fast")
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
        disk["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] = [term]
        bound["spec"]["volumeName"] = "disk"
        pods = [pod("big", cpu="3", nodeName="t"), pod("p", cpu="3", volumes=mounting("data"))]
        objects = [node("t", {key: value}), disk, bound, *pods]
        found = ask(objects, "capacity", "--node-template", "t", code=1)
        assert list(found["pools"]["t"]["pending"]) == ["default/p"]

    @pytest.mark.parametrize(("pods", "warned"), [("5", True), ("6", False)])
    def test_their_daemons_count_against_quotas(self, pods, warned):
        objects = [node("a"), quota({"pods": pods}), workload("agent", None, "DaemonSet")]
        objects.append(workload("web", 3, cpu="3"))
        said = warnings(objects, "capacity", "--node-template", "a")
        assert ("refuse the pod of DaemonSet default/agent" in said) == warned

    def test_a_file_that_lacks_what_the_cluster_has_is_warned_of(self, tmp_path):
        objects = [node("a"), running("proxy", "a", owner="Node")]
        said = warnings(objects, "capacity", "--node-template", saved(tmp_path, node("t")))
        assert "New nodes of t have no static pods" in said


class TestAdmission:
    @pytest.mark.parametrize(
        ("bound", "spec", "fits"),
        [
            (
                quota({"requests.example.com/gpu": "3"}),
                {"containers": [sized({}, {"example.com/gpu": 1})]},
                3,
            ),
            (quota({"limits.memory": "1Gi"}), {"containers": [sized({}, {"memory": "300Mi"})]}, 3),
            (quota({"memory": "1Gi"}), {"containers": [sized({"cpu": "1"})]}, 0),
            (
                quota({"cpu": "3"}),
                {"cpu": "1", "initContainers": [sized({"cpu": "2"}, name="i")]},
                1,
            ),
            (quota({"pods": "1"}, scopes=["Terminating"]), {"cpu": "1"}, 8),
            (quota({"pods": "1"}, scopes=["Terminating"]), {"activeDeadlineSeconds": 5}, 1),
            (
                quota({"pods": "2"}, scopes=["PriorityClass"]),
                {"priorityClassName": "system-node-critical"},
                2,
            ),
            (limit_range(min={"cpu": "2"}), {"cpu": "1"}, 0),
            (limit_range(default={"cpu": "500m"}), {"cpu": "1"}, 0),
            (limit_range("Pod", max={"cpu": "2"}), {"cpu": "1"}, 0),
            (
                limit_range(maxLimitRequestRatio={"cpu": 2}),
                {"containers": [sized({"cpu": 1}, {"cpu": 3})]},
                0,
            ),
            (
                limit_range(maxLimitRequestRatio={"cpu": 3}),
                {"containers": [sized({"cpu": 1}, {"cpu": 3})]},
                8,
            ),
        ],
    )
    @pytest.mark.slow
    def test_bounds_replicas_alike_in_each_question(self, bound, spec, fits):
        nodes = [node(name) for name in "ab"]
        for each in nodes:
            each["status"]["allocatable"] = each["status"]["capacity"] | {"example.com/gpu": "9"}
        found = ask(
            [*nodes, bound, workload("web", 0, **spec)], "capacity", "--workload", "deploy/web"
        )
        assert found["fits"] == fits
        objects = [*nodes, bound, workload("web", 8, **spec)]
        assert len(ask(objects, "simulate", code=int(fits < 8))["not_created"]) == 8 - fits
        assert ask(objects, "explain", "deploy/web", code=int(fits < 8))["pod"][-1] == str(fits % 8)

    def test_pods_that_exist_count_first_and_a_race_is_named(self):
        objects = [*NODES, quota({"pods": "3"}), member("old-0", "a"), workload("x", 1), pod("p")]
        found = ask([*objects, workload("y", 1)], "simulate", code=1)
        assert list(found["not_created"]) == ["default/y-0"]
        assert "in a cluster they race" in found["warnings"][0]

    def test_a_refused_claim_keeps_its_pod_from_being_created(self):
        objects = [*NODES, quota({"requests.storage": "2Gi"})]
        objects += TestNewNodes.disks(TestNewNodes.driver(), count=3)
        assert (
            "its claim data-db-2" in ask(objects, "simulate", code=1)["not_created"]["default/db-2"]
        )

    def test_a_quota_in_the_workloads_file_replaces_the_clusters(self, tmp_path):
        ours = ("capacity", "--workload", saved(tmp_path, workload("web"), quota({"pods": "3"})))
        assert ask([*NODES, snapshot_of(quota({"pods": "9"}))], *ours)["fits"] == 3
        dumped = quota({"pods": "9"}) | {"status": {"used": {"pods": "1"}}}
        assert ask([*NODES, dumped], *ours)["fits"] == 2

    def test_what_is_not_enforced_is_named_for_a_workloads_file(self, tmp_path):
        objects = [*NODES, quota({"count/deployments.apps": "1"}), workload("old", 1)]
        said = warnings(objects, "capacity", "--workload", saved(tmp_path, workload("web")))
        assert "count/deployments.apps, which is not simulated" in said

    @pytest.mark.parametrize(("most", "code"), [("500Mi", 1), ("1Gi", 0)])
    def test_explain_admits_a_bare_pods_claims(self, most, code):
        storage = [TestNewNodes.disks(TestNewNodes.driver())[0], claim("data", "fast")]
        objects = [*NODES, *storage, quota({"requests.storage": most})]
        found = ask([*objects, pod("p", volumes=mounting("data"))], "explain", "p", code=code)
        assert any("default/data is refused" in each for each in found["warnings"]) == code

    def test_a_class_in_the_old_annotation_counts(self):
        old = claim("data", None)
        old["metadata"]["annotations"] = {"volume.beta.kubernetes.io/storage-class": "fast"}
        none = quota({"fast.storageclass.storage.k8s.io/requests.storage": "0"})
        assert "default/data is refused" in warnings([*NODES, old, none], "simulate")

    def test_a_rollouts_surge_is_named_as_unchecked(self):
        old = member("web-old-0", "a")
        old["metadata"]["labels"]["pod-template-hash"] = "old"
        owner = workload("web-old", 1, "ReplicaSet")
        owner["metadata"]["ownerReferences"] = [
            {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
        ]
        objects = [*NODES, snapshot_of(owner, old), workload("web", 1, cpu="2")]
        assert "surge" not in warnings(objects, "simulate")
        assert "its surge needs quota" in warnings([*objects, quota({"pods": "1"})], "simulate")

    def test_what_is_not_enforced_is_named(self):
        objects = [*NODES, quota({"count/deployments.apps": "0"}), workload("web", 1)]
        assert "count/deployments.apps, which is not simulated" in warnings(objects, "simulate")


class TestNames:
    @pytest.mark.parametrize("name", ["deploy/web", "deployment.apps/web", "Deployments/web"])
    def test_a_workload_is_found_in_a_chart(self, name):
        objects = [*NODES, workload("other", 1), workload("web", 1, cpu="3")]
        assert ask(objects, "explain", name)["pod"] == "default/web-0"
        assert ask(objects, "capacity", "--workload", name)["fits"] == 1

    def test_a_malformed_hook_is_named_with_its_file(self, tmp_path):
        hook = workload("web", None, "Job")
        hook["metadata"]["annotations"] = {"helm.sh/hook": ["test"]}
        with pytest.raises(InputError, match=r"web\.json:1: Job default/web: metadata\.annot"):
            run(NODES, "capacity", "--workload", saved(tmp_path, hook))

    def test_a_misspelt_workload_or_namespace_is_an_error(self):
        cluster = [snapshot_of(make("v1", "Namespace", "shop"), *NODES, workload("web", 1))]
        with pytest.raises(InputError, match="no Deployment default/wbe; did you mean web"):
            run(cluster, "explain", "deploy/wbe")
        with pytest.raises(InputError, match="no namespace shpo; did you mean shop"):
            run(cluster, "lint", "-n", "shpo")
        assert run(cluster, "lint", "-A").exit_code == 0


def test_a_pending_pods_own_condition_is_shown_when_it_fits_here():
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    item = pod("p", schedulerName="other") | {
        "status": {"conditions": [condition | {"message": "no"}]}
    }
    cluster = [snapshot_of(*NODES, item)]
    own = {"scheduler": "other", "reason": "Unschedulable", "message": "no"}
    assert ask(cluster, "explain", "p")["condition"] == own
    assert "the cluster's scheduler found none" in warnings(cluster, "simulate")


def test_a_scheduler_that_only_a_template_names_is_unknown_too():
    owner = workload("db", 1, "StatefulSet")
    owner["spec"]["template"]["spec"]["schedulerName"] = "other"
    objects = [*NODES, owner, member("db-0", "a", "StatefulSet")]
    assert "the scheduler other is not known" in warnings(objects, "drain-check")


def test_a_configuration_that_judges_no_pod_is_named(tmp_path):
    added = {"addedAffinity": node_affinity(HOST, "In", "a")["nodeAffinity"]}
    profile = {"pluginConfig": [{"name": "NodeAffinity", "args": added}]}
    (file := tmp_path / "config.json").write_text(json.dumps(configuration(profile)))
    said = warnings([*NODES, workload("web", 2)], "simulate", "--config", file)
    assert "has no schedulerName" in said


@pytest.mark.parametrize(
    ("version", "kind", "fields", "warned"),
    [
        ("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", {"spec": {"nodeSets": []}}, True),
        ("kibana.k8s.elastic.co/v1", "Kibana", {"spec": {"count": 1}}, True),
        ("acid.zalan.do/v1", "postgresql", {"spec": {"numberOfInstances": 2}}, True),
        ("argoproj.io/v1alpha1", "Rollout", {"spec": {"workloadRef": {"name": "web"}}}, True),
        ("kubevirt.io/v1", "VirtualMachine", {"spec": {"running": True}}, True),
        *(
            (
                "admissionregistration.k8s.io/v1",
                "MutatingWebhookConfiguration",
                {"webhooks": [{"rules": [{"resources": [resource]}]}]},
                resource == "pods",
            )
            for resource in ("pods", "ingresses")
        ),
    ],
)
def test_what_makes_or_changes_pods_unseen_is_named(version, kind, fields, warned):
    said = warnings([*NODES, make(version, kind, "it", "default", **fields)], "simulate")
    assert (f"{kind} it" in said) == warned


def test_an_export_that_found_nothing_is_named():
    assert "this List is empty" in warnings([], "lint")
    assert not warnings(NODES, "lint")


@pytest.mark.parametrize(
    ("fields", "bounds"), [({"paused": True}, []), ({}, [limit_range(max={"cpu": "1"})])]
)
def test_a_deployment_that_cannot_roll_out_keeps_its_pods(fields, bounds):
    old = workload("web-1", 1, "ReplicaSet", cpu="4")
    old["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "web", "controller": True}]
    cluster = snapshot_of(node("a"), workload("web", 1), old, member("web-1-x", "a", cpu="4"))
    found = ask([cluster, workload("web", 1, fields=fields, cpu="2"), *bounds], "drain-check")
    assert found["nodes"]["a"]["pods"] == 1
    assert "does not roll out" in found["warnings"][0]


def test_a_job_that_an_eviction_fails_is_named():
    job = workload("once", None, "Job", {"backoffLimit": 0})
    assert "fails Job default/once" in warnings(
        [*NODES, job, member("once-0", "a", "Job")], "drain-check"
    )


def test_a_namespace_that_bears_on_new_pods_is_named():
    ending = make("v1", "Namespace", "default")
    ending["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert "is being deleted" in warnings([*NODES, ending, workload("web", 1)], "simulate")
