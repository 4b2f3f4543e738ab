"""Which release an answer is for, and the scores that depend on it."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from scheduler import InputError, explain
from scheduler.kube.errors import NoReplyError
from scheduler.lab import compare
from scheduler.live.server_version import ServerVersion
from scheduler.loader.files import read_input
from scheduler.model.release import Release
from tests.support.asking import ask, run
from tests.support.driver import Driver
from tests.support.files import invoke, snapshot_of, write
from tests.support.objects import configuration, node, pod
from tests.support.releases import LOPSIDED

BALANCE = "NodeResourcesBalancedAllocation"


def scores(plugin, cluster, incoming, version, config=None):
    found = explain(cluster, incoming, config, kubernetes_version=version)
    return {name: each.get(plugin) for name, each in found.scores.items()}


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ((None, "1.30", "1.35"), {"empty": 87, "cured": 100, "worse": 62, "memoryless": 100}),
        (("1.36", "v1.37.1"), {"empty": 68, "cured": 81, "worse": 68, "memoryless": 75}),
    ],
)
def test_balanced_allocation_scores_the_change_from_1_36(versions, expected):
    cluster = [
        *map(node, ("empty", "cured", "worse")),
        node("memoryless", memory="0"),
        pod("a", cpu="0", memory="2Gi", nodeName="cured"),
        pod("b", cpu="2", memory="0", nodeName="worse"),
    ]
    for version in versions:
        assert scores(BALANCE, cluster, pod("p", cpu="1", memory="0"), version) == expected
        assert set(scores(BALANCE, cluster, pod("p", cpu="0", memory="0"), version).values()) == {
            None
        }


def test_the_balance_before_the_pod_counts_the_extended_resources_that_it_requests():
    nodes = [node("a"), node("b")]
    for each in nodes:
        each["status"]["allocatable"]["example.com/gpu"] = "2"
    gpu = [{"name": "c", "image": "i", "resources": {"limits": {"example.com/gpu": "1"}}}]
    args = {"resources": [{"name": name} for name in ("cpu", "memory", "example.com/gpu")]}
    config = configuration({"pluginConfig": [{"name": BALANCE, "args": args}]})
    cluster = [*nodes, pod("old", containers=gpu, nodeName="b")]
    # Shares of 0, 0 and a half give 76, and with the whole GPU 52.
    assert scores(BALANCE, cluster, pod("p", containers=gpu), "1.36", config) == {"a": 63, "b": 63}


def test_image_locality_counts_image_volumes_from_1_36():
    cluster = [node("app"), node("model")]
    for each, image in zip(cluster, ("app:1", "model:latest")):
        each["status"]["images"] = [{"names": [image], "sizeBytes": 2000 * 2**20}]
    incoming = pod("p", volumes=[{"name": "v", "image": {"reference": "model"}}])
    *saved, saved_pod = json.loads(run([*cluster, incoming], "snapshot").stdout)["items"]
    assert scores("ImageLocality", cluster, incoming, "1.35") == {"app": 100, "model": 0}
    assert scores("ImageLocality", cluster, incoming, "1.36") == {"app": 49, "model": 49}
    assert scores("ImageLocality", saved, saved_pod, "1.36") == {"app": 49, "model": 49}


def node_in(path, *flags):
    placed = json.loads(invoke("simulate", "-f", path, "-o", "json", *flags).stdout)["placed"]
    explained = json.loads(invoke("explain", "p", "-f", path, "-o", "json", *flags).stdout)
    assert placed == {"default/p": explained["node"]}
    return explained["node"]


@pytest.mark.parametrize("name", ["saved.json", "saved.yaml"])
def test_the_flag_beats_the_snapshot_which_beats_the_default(tmp_path, name):
    plain, saved = write(tmp_path, *LOPSIDED), tmp_path / name
    invoke("snapshot", "-f", plain, "--kubernetes-version", "v1.36.2-gke.1", saved)
    assert node_in(plain) == node_in(saved, "--kubernetes-version", "1.34") == "even"
    assert node_in(saved) == node_in(plain, "--kubernetes-version", "1.36") == "lopsided"
    again = json.loads(invoke("snapshot", "-f", saved).stdout)
    assert again["metadata"] == {
        "tessera.dev/snapshot": 1,
        "tessera.dev/kubernetes-version": "1.36",
    }


def test_a_snapshot_need_not_name_a_release_but_must_not_name_a_wrong_one(tmp_path):
    path = tmp_path / "old.json"
    path.write_text(json.dumps(snapshot_of(node("n"))))
    assert read_input([path]).release is None
    path.write_text(json.dumps(snapshot_of(node("n"), release=1.3)))
    with pytest.raises(
        InputError, match=r"old.json:1: metadata.tessera.dev/kubernetes-version: 1.3"
    ):
        read_input([path])


@pytest.mark.parametrize(
    "version",
    [
        *("1.30", "v1.30", "1.30+", "1.30.0", "v1.30.2-gke.100", "v1.30.3+k3s1"),
        *("v1.30.0-alpha.1", "v1.30.4-eks-a737599", "v1.30.0-beta.0.24+0a1b2c3-dirty"),
    ],
)
def test_the_versions_that_servers_give_are_read(version):
    assert Release.parse(version) == (1, 30)


@pytest.mark.parametrize(
    "version",
    [
        *("", "latest", "36", "1.x", "1.36x", "0.0", 1.36, "1.36.", "1.036", "1.36.x", "1.36-"),
        *("1.36++", "1.36.02", "1.36.2.1", "1.36.2-", "1.36.2+", "1.36.2-a..b", "1.36.2-a b"),
    ],
)
def test_a_wrong_version_is_refused(version):
    with pytest.raises(InputError, match=r"kubernetes-version: .* is not a Kubernetes version"):
        explain([], pod("p"), kubernetes_version=version)


@pytest.mark.parametrize(("version", "count"), [("1.29", 1), ("1.30", 0), ("1.37", 0), ("1.38", 1)])
def test_an_answer_warns_outside_the_supported_range(tmp_path, version, count):
    app = write(tmp_path, pod("p", cpu="2"))
    for question in (
        ["simulate"],
        ["explain", "p"],
        ["drain-check"],
        ["capacity", "--workload", app],
    ):
        warnings = ask([node("n"), pod("p")], *question, "--kubernetes-version", version)[
            "warnings"
        ]
        assert (
            sum("outside the supported range, 1.30 to 1.37" in each for each in warnings) == count
        )


def test_the_lab_follows_the_release_and_reuses_no_run_of_another(tmp_path):
    def result(path, version=None):
        options = {"seeds": 1, "jobs": 1, "out": tmp_path / "out", "placements": True}
        found = compare(["default"], manifests=[path], kubernetes_version=version, **options)
        return found.to_dict()["kubernetes_version"], found.placements("default")["default/p"]

    plain, saved = write(tmp_path, *LOPSIDED), tmp_path / "saved.json"
    invoke("snapshot", "-f", plain, "--kubernetes-version", "1.36", saved)
    assert result(plain) == result(saved, "1.34") == ("1.34", "even")
    assert result(plain, "1.36") == result(saved) == ("1.36", "lopsided")
    flags = ["--seeds", 1, "--jobs", 1, "--out", tmp_path / "out", "--kubernetes-version", "1.36"]
    assert "Kubernetes 1.36" in invoke("lab", "compare", "-f", plain, *flags).stdout


def releases_after(*replies):
    """The engine's release after each of the server's replies."""
    engine, waiting = Driver().engine, list(replies)

    async def request(*_, **__):
        reply = waiting.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, bytes) else json.dumps(reply).encode()

    version, releases = ServerVersion(SimpleNamespace(request=request), engine), []
    while waiting:
        asyncio.run(version.read())
        releases.append(str(engine.cluster.release))
    return releases


def emulating(binary, minor):
    return {"gitVersion": binary, "emulationMajor": "1", "emulationMinor": minor}


@pytest.mark.parametrize(
    ("reply", "release"),
    [
        ({"gitVersion": "v1.36.2-eks-a737599", "major": "1", "minor": "36+"}, "1.36"),
        ({"gitVersion": "v1.31.5+k3s1"}, "1.31"),
        ({"gitVersion": "v1.37.0-alpha.1.20+0123abc"}, "1.37"),
        ({"gitVersion": "v0.0.0-master+$Format:%H$", "major": "1", "minor": "36+"}, "1.36"),
        (emulating("v1.35.0", "33"), "1.35"),
        (emulating("v1.36.0", "35"), "1.36"),
        (emulating("v1.37.0", "35"), "1.36"),
        (emulating("v1.37.0", "37"), "1.37"),
        (emulating("v1.39.0", "37"), "1.39"),
    ],
)
def test_a_servers_version(reply, release):
    assert releases_after(reply) == [release]


@pytest.mark.parametrize(
    "odd",
    [NoReplyError("timed out"), b"<html>", b"\xff", [], {}, {"gitVersion": 1}, {"gitVersion": "x"}],
)
def test_an_odd_reply_is_logged_once_and_changes_nothing(odd, caplog):
    new = {"gitVersion": "v1.36.0"}
    assert releases_after(odd, odd, new, odd) == ["1.34", "1.34", "1.36", "1.36"]
    assert [
        each.getMessage().partition(" for now")[0]
        for each in caplog.records
        if each.levelname == "WARNING"
    ] == [
        f"cannot read the server's version, so scoring as Kubernetes {each}"
        for each in ("1.34", "1.36")
    ]


def test_an_upgrade_is_followed_and_warned_of_once(caplog):
    releases = ["1.37", "1.38", "1.37", "1.38", "1.38"]
    assert releases_after(*({"gitVersion": f"v{each}.0"} for each in releases)) == releases
    assert caplog.text.count("Kubernetes 1.38 is outside the supported range") == 1
