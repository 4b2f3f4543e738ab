"""The lab and `simulate` place the same manifests alike, and as a cluster would."""

import json

import pytest

from scheduler.lab import compare
from tests.support.asking import running, workload
from tests.support.files import invoke, snapshot_of, write
from tests.support.generate import ZONE, make
from tests.support.generate_cluster import crowded_cluster
from tests.support.objects import beside, claim, local_volume, mounting, node, pod, waiting_class

NODES = [node(name, {ZONE: name}) for name in "abc"]
ZONAL = waiting_class("zonal", "csi.example.com")
MANUAL = waiting_class("manual")


def lab(path, **options):
    return compare(
        ["default"], manifests=[path], seeds=1, jobs=1, placements=True, progress=False, **options
    )


def short(by_pod):
    return {name.removeprefix("default/"): value for name, value in by_pod.items()}


def agreed(path):
    """Each placed pod's node, and the pods that stay pending."""
    simulated, measured = json.loads(invoke("simulate", "-f", path, "-o", "json").stdout), lab(path)
    assert measured.placements("default") == simulated["placed"]
    return short(simulated["placed"]), set(short(simulated["pending"]))


def template(name, storage_class=None, size="1Gi"):
    spec = claim(name, storage_class, size)["spec"]
    return {"metadata": {"name": name}, "spec": {k: v for k, v in spec.items() if v is not None}}


def database(replicas, *templates, **pod_spec):
    fields = {"volumeClaimTemplates": templates, "podManagementPolicy": "Parallel"}
    return workload("db", replicas, "StatefulSet", fields, **pod_spec)


def scratch(storage_class):
    spec = template("", storage_class)["spec"]
    return [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]


def immediate_class(name, provisioner="csi.example.com", **fields):
    return make("storage.k8s.io/v1", "StorageClass", name, provisioner=provisioner, **fields)


def as_default(storage_class):
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    return storage_class | {"metadata": storage_class["metadata"] | default}


def disks(hosts, storage_class="manual", size="1Gi"):
    return [
        local_volume(f"{storage_class}-{i}", storage_class, host, size)
        for i, host in enumerate(hosts)
    ]


def named(item, volume):
    return item | {"spec": item["spec"] | {"volumeName": volume}}


ONLY_B = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
USER = pod("p", volumes=mounting("data"))

# The objects, the nodes that the placed pods take, and the pods that stay pending.
CLAIMS = {
    "a template and no class at all": ([database(3, template("d"))], "abc", set()),
    "an immediate class that allows one zone": (
        [immediate_class("fast", allowedTopologies=ONLY_B), claim("data", "fast"), USER],
        "b",
        set(),
    ),
    "an immediate class with no provisioner and no volume": (
        [immediate_class("bare", "kubernetes.io/no-provisioner"), claim("data", "bare"), USER],
        "",
        {"p"},
    ),
    "templates of an immediate and a waiting class": (
        [
            immediate_class("fast"),
            ZONAL,
            database(3, template("d", "fast"), template("e", "zonal")),
        ],
        "abc",
        set(),
    ),
    "templates whose volumes meet on one node": (
        [
            *(MANUAL, *disks("ab"), waiting_class("ssd"), *disks("bc", "ssd")),
            database(2, template("d", "manual"), template("e", "ssd")),
        ],
        "b",
        {"db-1"},
    ),
    "two templates of one class": (
        [MANUAL, *disks("abbc"), database(2, template("d", "manual"), template("e", "manual"))],
        "b",
        {"db-1"},
    ),
    "volumes that are too small": (
        [MANUAL, *disks("abc"), database(1, template("d", "manual", "2Gi"))],
        "",
        {"db-0"},
    ),
    "a default class": (
        [as_default(MANUAL), *disks("ac"), database(3, template("d"))],
        "ac",
        {"db-2"},
    ),
    "a missing class": ([ZONAL, database(2, template("d", "fast"))], "", {"db-0", "db-1"}),
    "a missing claim": ([ZONAL, USER], "", {"p"}),
    "a claim that names its volume": (
        [MANUAL, *disks("abc"), named(claim("data", "manual"), "manual-2"), USER],
        "c",
        set(),
    ),
    "a replica's claim that was made beforehand": (
        [
            *(MANUAL, ZONAL, *disks("c"), claim("d-db-0", "manual")),
            database(1, template("d", "zonal")),
        ],
        "c",
        set(),
    ),
    "a pre-made volume of an immediate class": (
        [immediate_class("fast"), *disks("c", "fast"), claim("data", "fast"), USER],
        "c",
        set(),
    ),
    "ephemeral volumes of a Deployment": (
        [MANUAL, *disks("bb"), workload("web", 3, volumes=scratch("manual"))],
        "bb",
        {"web-2"},
    ),
    "an ephemeral volume of the default class": (
        [as_default(MANUAL), *disks("c"), pod("p", volumes=scratch(None))],
        "c",
        set(),
    ),
}


@pytest.mark.parametrize(("objects", "nodes", "pending"), CLAIMS.values(), ids=CLAIMS)
def test_claims(tmp_path, objects, nodes, pending):
    placed, unplaced = agreed(write(tmp_path, *NODES, *objects))
    assert (sorted(placed.values()), unplaced) == (list(nodes), pending)


def test_a_claim_of_an_immediate_class_is_provisioned(tmp_path):
    path = write(tmp_path, node("a"), immediate_class("fast"), claim("data", "fast"), USER)
    assert agreed(path) == ({"p": "a"}, set())
    assert lab(path).rows()[0]["unplaced"] == 0


def test_a_nominated_pod_keeps_the_room_that_was_made_for_it(tmp_path):
    nominee = pod("nominee", cpu="3") | {"status": {"nominatedNodeName": "small"}}
    snapshot = snapshot_of(node("small"), node("large", cpu="8"), nominee, pod("early", cpu="2"))
    (path := tmp_path / "snapshot.json").write_text(json.dumps(snapshot))
    assert agreed(path) == ({"nominee": "small", "early": "large"}, set())


def test_a_victim_has_no_node_unless_its_controller_replaces_it(tmp_path):
    """`urgent` has to wait for `small`, and by then `big` is in its way."""
    objects = [
        node("a", {ZONE: "x"}),
        node("b", {ZONE: "x"}, cpu="2"),
        make("scheduling.k8s.io/v1", "PriorityClass", "high", value=10),
        running("owned", "a", cpu="1"),
        pod("big", cpu="3"),
        pod("small", {"app": "small"}),
        pod("urgent", cpu="4", priorityClassName="high", affinity=beside("small", ZONE)),
    ]
    placed, pending = agreed(write(tmp_path, *objects))
    assert (placed, pending) == ({"small": "b", "urgent": "a", "owned": "b"}, set())


@pytest.mark.parametrize("protocol", ["fill", "replay"])
@pytest.mark.parametrize(
    "owner",
    [
        workload("web", 1, cpu="1", volumes=scratch("local")),
        database(1, template("d", "local"), cpu="1"),
    ],
    ids=["ephemeral", "template"],
)
def test_the_labs_copies_of_a_pod_get_claims_of_their_own(tmp_path, owner, protocol):
    path = write(tmp_path, *NODES, waiting_class("local", "example.com/local"), owner)
    result = lab(path, protocol=protocol, arrive=50)
    assert set(result.placements("default").values()) == {"a", "b", "c"}
    assert result.rows()[0]["unplaced"] == 0


def test_no_pod_of_a_replay_takes_the_name_of_another(tmp_path):
    result = lab(write(tmp_path, *NODES, pod("p")), protocol="replay", arrive=20)
    arrived = [each["name"] for each in result.pods()]
    assert len(set(arrived)) == len(arrived) > 24


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_generated_clusters(tmp_path, seed):
    placed, pending = agreed(write(tmp_path, *crowded_cluster(seed)))
    assert placed or pending
