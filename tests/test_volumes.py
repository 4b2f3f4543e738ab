"""The volume rules where kube-scheduler 1.34.3 is no oracle: its faults, and newer releases."""

import pytest

from scheduler import explain
from scheduler.analysis.explain import explanation_of
from scheduler.analysis.why.causes import causes_of
from scheduler.errors import InputError
from scheduler.loader.trimming import READ_ANNOTATIONS, trim
from scheduler.model.release import Release
from tests.support.driver import Driver, record_of
from tests.support.generate import ZONE
from tests.support.generate_storage import DRIVER, UNTRANSLATABLE
from tests.support.objects import claim, local_volume, mounting, node, pod, waiting_class
from tests.support.storage import bound, capacity, csi_driver, csi_node, volume

EBS = "kubernetes.io/aws-ebs"
USER = pod("user", volumes=mounting("data"))


def exclusive_claim(namespace):
    data = claim("data", "")
    data["metadata"]["namespace"] = namespace
    data["spec"]["accessModes"] = ["ReadWriteOncePod"]
    return bound(volume(f"in-{namespace}"), data)


def test_preempting_for_an_exclusive_claim_spares_a_namesake_in_another_namespace():
    driver = Driver(
        node("a"),
        node("b"),
        *exclusive_claim("default"),
        *exclusive_claim("other"),
        pod("holder", nodeName="a", priority=5, volumes=mounting("data")),
        pod("namesake", nodeName="b", namespace="other", volumes=mounting("data")),
    )
    remedy = driver.decide(pod("urgent", priority=9, volumes=mounting("data"))).post_filter
    assert [victim.full_name for victim in remedy.victims] == ["default/holder"]


@pytest.mark.parametrize("source", [{"ephemeral": {"volumeClaimTemplate": {}}}, *UNTRANSLATABLE])
def test_a_running_pods_faulty_volume_neither_fails_nor_crowds_out_a_newcomer(source):
    driver = Driver(
        node("a"),
        csi_node("a", {DRIVER: 1}),
        *bound(volume("data")),
        *bound(volume("running-scratch")),
        pod("running", nodeName="a", volumes=[{"name": "scratch"} | source]),
    )
    assert driver.decide(USER).node == "a"


def test_a_pod_waits_for_a_driver_that_must_be_installed():
    driver = Driver(
        node("bare"),
        node("other-driver"),
        csi_node("other-driver", {"other.example.com": 5}),
        csi_driver(preventPodSchedulingIfMissing=True),
        *bound(volume("data")),
        USER,
        pod("bystander"),
    )
    assert driver.binds().keys() == {"bystander"}
    assert driver.decide(USER).message.startswith(
        f"0/2 nodes are available: 2 {DRIVER} CSI driver is not installed on the node."
    )
    driver.put(csi_node("bare", {DRIVER: None}))
    assert driver.binds(20) == {"user": "bare"}


@pytest.mark.parametrize(("required", "feasible"), [(True, ["b"]), (False, ["a", "b"])])
def test_a_volume_yet_to_be_made_needs_its_driver_too(required, feasible):
    objects = [
        *(node("a"), node("b"), csi_node("b", {DRIVER: 3})),
        *(waiting_class("auto", DRIVER), claim("data", "auto")),
        csi_driver(preventPodSchedulingIfMissing=required),
    ]
    assert explain(objects, USER).feasible == feasible


def storage_scores(release, *objects, args=None):
    config = {"profiles": [{"pluginConfig": [{"name": "VolumeBinding", "args": args or {}}]}]}
    driver = Driver(node("a"), node("b"), claim("data", "fast", "10Gi"), *objects, config=config)
    driver.engine.cluster.release = Release.parse(release)
    scores = explanation_of(driver.decide(USER)).scores
    return [scores[name].get("VolumeBinding") for name in "ab"]


CAPACITIES = [
    *(waiting_class("fast", DRIVER), csi_driver(storageCapacity=True)),
    *(capacity("a", "fast", "100Gi"), capacity("b", "fast", "40Gi")),
]


@pytest.mark.parametrize(("release", "scores"), [("1.36", [None, None]), ("1.37", [90, 75])])
def test_storage_capacity_is_scored_from_1_37(release, scores):
    assert storage_scores(release, *CAPACITIES) == scores


def test_a_rising_shape_prefers_the_volume_that_fits_best():
    volumes = local_volume("big", "fast", "a", "40Gi"), local_volume("snug", "fast", "b", "10Gi")
    shape = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
    assert storage_scores("1.37", *CAPACITIES, *volumes, args={"shape": shape}) == [25, 100]


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ([{"utilization": 9}, {"utilization": 9}], r"args\.shape: .* must increase"),
        ([{"score": 11}], r"args\.shape\[0\]\.score"),
    ],
)
def test_a_wrong_shape_is_refused(shape, error):
    with pytest.raises(InputError, match=error):
        storage_scores("1.37", args={"shape": shape})


def test_explain_names_the_label_that_a_migrated_volume_needs():
    disk = volume("data", {"awsElasticBlockStore": {"volumeID": "vol-1"}}, key=ZONE, values=["x"])
    driver = Driver(
        *(node("migrated", {ZONE: "x"}), csi_node("migrated", migrated=[EBS])),
        *(node("legacy", {ZONE: "y"}), *bound(disk)),
    )
    legacy, migrated = causes_of(driver.decide(USER), [])
    assert (list(legacy.nodes), list(migrated.nodes)) == (["legacy"], ["migrated"])
    assert ZONE in legacy.rule
    assert "topology.ebs.csi.aws.com/zone" in migrated.rule


@pytest.mark.parametrize(
    "item",
    [
        csi_node("a", {DRIVER: None}, migrated=[EBS]),
        csi_driver(preventPodSchedulingIfMissing=True),
        volume("v", {"azureDisk": {"diskURI": "https://blobs.example/d", "kind": "Dedicated"}}),
    ],
    ids=lambda item: item["kind"],
)
def test_a_snapshot_keeps_what_the_volume_rules_read(item):
    assert record_of(trim(item, READ_ANNOTATIONS)) == record_of(item)
