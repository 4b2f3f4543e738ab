"""Directed cases about volumes, against the real kube-scheduler."""

import pytest

from e2e.support.oracle import first_decision, read_cluster
from e2e.support.scenario import score_shape
from e2e.test_differential import assert_same_decision
from scheduler.analysis.explain import explanation_of
from scheduler.model.release import Release
from tests.support.driver import Driver
from tests.support.generate import NODE_LABELS, NODE_NAMES, ZONE, Generator
from tests.support.generate_storage import (
    BETA_REGION,
    BETA_ZONE,
    CLAIMS,
    CSI_ZONES,
    DRIVER_OF,
    REGION,
    Storage,
)
from tests.support.objects import claim, local_volume, mounting, node, pod, waiting_class
from tests.support.storage import bound, csi_node, volume

DEFAULT = {"profiles": [{"schedulerName": "tessera"}]}
GCE = {"gcePersistentDisk": {"pdName": "disk"}}
UNMANAGED = {"azureDisk": {"diskName": "d", "diskURI": "https://blobs.example/vhds/d.vhd"}}
LIMITS = dict.fromkeys(DRIVER_OF.values(), 1)


@pytest.mark.parametrize("spare", [[], ["a"]], ids=["no spare", "a spare"])
def test_a_claim_with_a_reserved_volume_that_is_mounted_twice(plane, api, spare):
    reserved = local_volume("reserved", "manual", "a")
    reserved["spec"]["claimRef"] = {"namespace": "default", "name": "data"}
    api.create(node("a"), node("b"), waiting_class("manual"), claim("data", "manual"), reserved)
    for host in spare:
        free = api.create(local_volume("spare", "manual", host))
        api.patch(free, {"status": {"phase": "Available"}}, "/status")
    twice = [each | {"name": name} for name in "xy" for each in mounting("data")]
    assert_same_decision(plane, api, DEFAULT, api.create(pod("p", volumes=twice)))


@pytest.mark.parametrize(
    "disk",
    [
        volume("data", GCE, {BETA_ZONE: "eu-west1-a__eu-west1-b"}),
        volume("data", GCE, {ZONE: "eu-west1-a__us-east1-b"}),
        volume("data", GCE, {ZONE: "a__b"}),
        volume("data", {"cinder": {"volumeID": "c"}}, key=BETA_REGION, values=["r"]),
        volume(
            "data", {"cinder": {"volumeID": "c"}}, {BETA_ZONE: "x"}, key=BETA_REGION, values=["r"]
        ),
        volume("data", {"awsElasticBlockStore": {"volumeID": "aws://a/disk-1"}}),
        volume("data", UNMANAGED),
    ],
    ids=["regional", "two regions", "odd zones", "region", "region and zone", "bad ID", "blob"],
)
def test_an_in_tree_volume_on_migrated_and_other_nodes(plane, api, disk):
    modern = dict.fromkeys(CSI_ZONES, "eu-west1-a"), {REGION: "r"} | dict.fromkeys(CSI_ZONES, "x")
    api.create(node("legacy", {BETA_REGION: "r"}), csi_node("legacy", LIMITS), *bound(disk))
    for name, labels in zip("ab", modern):
        api.create(node(name, labels), csi_node(name, LIMITS, DRIVER_OF))
    config = {"plugins": {"multiPoint": {"disabled": [{"name": "VolumeZone"}]}}}
    config = {"profiles": [DEFAULT["profiles"][0] | config]}
    assert_same_decision(plane, api, config, api.create(pod("p", volumes=mounting("data"))))


def test_a_regional_disk_is_the_same_as_its_csi_volume(plane, api):
    handle = "projects/UNSPECIFIED/regions/eu-west1/disks/disk"
    twin = volume("twin", {"csi": {"driver": "pd.csi.storage.gke.io", "volumeHandle": handle}})
    api.create(*bound(twin), *bound(volume("data", GCE, {ZONE: "eu-west1-a__eu-west1-b"})))
    api.create(node("a"), csi_node("a", LIMITS), pod("r", nodeName="a", volumes=mounting("twin")))
    assert_same_decision(plane, api, DEFAULT, api.create(pod("p", volumes=mounting("data"))))


def test_a_disk_without_a_translation_is_no_error_on_a_node_that_is_already_rejected(plane, api):
    api.create(node("cordoned", unschedulable=True), csi_node("cordoned"), node("bare"))
    subject = api.create(pod("p", volumes=[{"name": "v"} | UNMANAGED]))
    assert_same_decision(plane, api, DEFAULT, subject)


def decision_of_1_37(objects, subject, config):
    driver = Driver(*objects, config=config)
    driver.engine.cluster.release = Release(1, 37)
    return explanation_of(driver.decide(subject)).to_dict()


def storage_scores(decision):
    return {name: scores["VolumeBinding"] for name, scores in (decision["scores"] or {}).items()}


def cluster_with_unequal_scores(g):
    names = NODE_NAMES[:6]
    while True:
        objects = [node(name, g.labels(NODE_LABELS, 1)) for name in names]
        objects += Storage(g, names, scored=True).objects()
        subject = pod("p", volumes=mounting(*g.subset(CLAIMS)))
        shape = {"name": "VolumeBinding", "args": {"shape": score_shape(g)}}
        profile = {"schedulerName": "tessera", "pluginConfig": [shape] if g.chance(0.5) else []}
        config = {"profiles": [profile]}
        if len(set(storage_scores(decision_of_1_37(objects, subject, config)).values())) > 1:
            return objects, subject, config


@pytest.mark.parametrize("seed", range(4))
def test_same_score_for_storage_capacity(plane, api, seed):
    """1.34 has the score of 1.37 behind a feature gate."""
    objects, subject, config = cluster_with_unequal_scores(Generator(seed))
    for item in objects:
        api.create(item)
        if item["kind"] == "PersistentVolume" and "status" in item:
            api.patch(item, {"status": item["status"]}, "/status")
    subject = api.create(subject)
    ours = decision_of_1_37(read_cluster(api), subject, config)
    theirs = first_decision(plane, config, subject, "--feature-gates=StorageCapacityScoring=true")
    assert storage_scores(ours) == storage_scores(theirs)
