"""Claims, with the test playing the volume controller and the provisioner."""

from e2e.support.api import eventually
from e2e.support.tessera import assert_sound
from tests.support import storage
from tests.support.generate_storage import BETA_ZONE
from tests.support.objects import (
    claim,
    configuration,
    local_volume,
    mounting,
    node,
    pod,
    waiting_class,
)

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def offer(api, volume):
    api.patch(api.create(volume), {"status": {"phase": "Available"}}, "/status")
    return volume


def complete(api, data, volume):
    annotations = {"pv.kubernetes.io/bind-completed": "yes"}
    api.patch(
        data,
        {
            "metadata": {"annotations": annotations},
            "spec": {"volumeName": volume["metadata"]["name"]},
        },
    )


def selected_node(api, data):
    return api.read(data)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def test_one_volume_goes_to_one_pod_and_the_wait_blocks_nobody(api, start):
    api.create(node("a"), node("b"), waiting_class("manual"))
    tessera = start()
    for name in ("x", "y"):
        api.wait_pending(api.create(pod(name, volumes=mounting(name))), "not found")
        api.create(claim(name, "manual"))
        api.wait_pending(pod(name), "didn't find available persistent volumes")

    volume = offer(api, local_volume("only", "manual", "b"))
    winner = eventually(lambda: api.read(volume)["spec"].get("claimRef"))["name"]
    assert api.wait_bound(api.create(pod("bystander")))
    assert not api.node_of(pod(winner))
    complete(api, claim(winner, "manual"), volume)
    assert api.wait_bound(pod(winner)) == "b"
    assert_sound(api, tessera, pending=1)


def test_a_failed_provisioning_is_tried_again(api, start):
    data = api.create(node("a"), waiting_class("auto", "example.com/csi"), claim("data", "auto"))
    user = api.create(pod("p", volumes=mounting("data")))
    tessera = start()
    eventually(lambda: selected_node(api, data) == "a")
    api.patch(data, {"metadata": {"annotations": {SELECTED_NODE: None}}})
    api.wait_pending(user, 'provisioning failed for PVC "data"')
    eventually(lambda: selected_node(api, data) == "a")
    complete(api, data, api.create(local_volume("made", "auto", "a")))
    assert api.wait_bound(user) == "a"
    assert_sound(api, tessera)


def test_a_new_in_tree_volume_is_checked_as_its_csi_driver_sees_it(api, start):
    plugin = "kubernetes.io/aws-ebs"
    api.create(
        node("a", {"topology.ebs.csi.aws.com/zone": "x"}), storage.csi_node("a", migrated=[plugin])
    )
    data = api.create(waiting_class("auto", plugin), claim("data", "auto"))
    user = api.create(pod("p", volumes=mounting("data")))
    start()
    eventually(lambda: selected_node(api, data) == "a")
    disk = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
    complete(api, data, api.create(storage.volume("made", disk, key=BETA_ZONE, values=["x"])))
    assert api.wait_bound(user) == "a"
    assert not api.events(user, "FailedScheduling")


def test_a_time_out_releases_the_reservation(api, start):
    api.create(node("a"), waiting_class("auto", "example.com/csi"), claim("data", "auto"))
    stuck = api.create(pod("a-stuck", cpu="3", volumes=mounting("data")))
    behind = api.create(pod("b-behind", cpu="3"))
    profile = {"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}]}
    tessera = start(config=configuration(profile))
    assert api.wait_bound(behind) == "a"
    notes = eventually(
        lambda: [
            e["note"] for e in api.events(stuck, "FailedScheduling") if "deadline" in e["note"]
        ]
    )
    assert notes == [
        'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'
    ]
    assert_sound(api, tessera, pending=1)


def test_a_pod_deleted_during_the_wait_gives_up_its_room(api, start):
    data = api.create(node("a"), waiting_class("auto", "example.com/csi"), claim("data", "auto"))
    leaving = pod("leaving", cpu="3", volumes=mounting("data"))
    leaving["metadata"]["finalizers"] = ["example.com/hold"]
    api.create(leaving)
    start()
    eventually(lambda: selected_node(api, data))
    api.delete(leaving)
    assert api.wait_bound(api.create(pod("next", cpu="3")))
