"""What a snapshot keeps and leaves out. e2e/test_inputs.py takes one from a cluster."""

import json

import pytest

from scheduler.errors import InputError
from scheduler.loader.saving import save
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import read_objects
from tests.support.files import invoke, write
from tests.support.generate import Generator
from tests.support.manifests import WORKLOADS, workload
from tests.support.objects import claim, node, pod

KEPT = ["tessera.dev/cost", "karpenter.sh/do-not-disrupt", "kubernetes.io/config.mirror"]


def test_nothing_private_is_kept(tmp_path):
    private = {
        "example.com/token": "SECRET",
        "kubectl.kubernetes.io/last-applied-configuration": "SECRET",
    }
    container = {"name": "c", "image": "i", "command": ["SECRET"], "args": ["SECRET"]}
    container["env"] = [{"name": "SECRET", "value": "SECRET"}]
    template = claim("data", "s")
    template["metadata"]["annotations"] = private
    volumes = [
        {"name": "a", "secret": {"secretName": "SECRET"}},
        {"name": "b", "emptyDir": {}},
        {"name": "c", "hostPath": {"path": "/SECRET"}},
        {"name": "d", "ephemeral": {"volumeClaimTemplate": {"metadata": {"annotations": private}}}},
    ]
    spec = {"containers": [container], "initContainers": [container], "volumes": volumes}
    objects = [pod("p", **spec), node("n"), *(workload(kind, "w", **spec) for kind in WORKLOADS)]
    objects[0]["status"] = {
        "conditions": [{"type": "Ready", "status": "True", "message": "SECRET"}]
    }
    objects[2]["spec"]["template"]["metadata"]["annotations"] = private
    objects[3]["spec"]["volumeClaimTemplates"] = [template]
    for each in objects:
        each["metadata"]["annotations"] = private | dict.fromkeys([*KEPT, "a.io/wanted"], "x")
    path = write(tmp_path, *objects)
    text = invoke(
        "snapshot", "-f", path, "--keep-annotation=a.io/", "--keep-annotation=kubectl"
    ).stdout
    assert "SECRET" not in text
    saved = json.loads(text)
    assert (saved["kind"], saved["metadata"]) == ("List", {"tessera.dev/snapshot": 1})
    first = saved["items"][0]
    assert list(first["metadata"]["annotations"]) == [*KEPT, "a.io/wanted"]
    assert first["status"] == {"conditions": [{"type": "Ready", "status": "True"}]}
    assert {"name": "b", "emptyDir": {}} in first["spec"]["volumes"]


@pytest.mark.parametrize("name", ["s.json", "s.yaml"])
def test_a_snapshot_gives_the_records_of_its_source(tmp_path, name):
    g = Generator(1)
    odd = node("odd", {"a": "y", "b": "1e3", "c": "0o7", "on": "", "d": "null"})
    objects = [odd, *(g.node(f"n{i}") for i in range(5)), *(g.pod(f"p{i}") for i in range(40))]
    source = write(tmp_path, *objects, *(workload(kind, "w") for kind in WORKLOADS))
    assert invoke("snapshot", "-f", source, tmp_path / name).exit_code == 0
    assert expand(read_objects([tmp_path / name])).records == expand(read_objects([source])).records


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_an_empty_snapshot_can_be_read(tmp_path, output):
    invoke("snapshot", "-f", write(tmp_path), "-o", output, tmp_path / "s")
    assert read_objects([tmp_path / "s"]).records == []


def test_a_file_goes_on_top_of_a_snapshot(tmp_path):
    stored = node("n")
    stored["metadata"]["resourceVersion"] = "1"
    invoke("snapshot", "-f", write(tmp_path, stored), tmp_path / "s")
    [(_, read)] = read_objects([write(tmp_path, node("n", cpu="9")), tmp_path / "s"]).records
    assert read.allocatable["cpu"] == 9000


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield b"half"
        raise KeyboardInterrupt

    (tmp_path / "s").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path / "s", pieces())
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("s", "old")]
    with pytest.raises(InputError, match="No such file"):
        save(tmp_path / "absent" / "s", [])
    with pytest.raises(InputError, match="is not a regular file"):
        save(tmp_path, [])
