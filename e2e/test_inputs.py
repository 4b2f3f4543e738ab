"""Our reading, validation, defaulting and expansion against kubectl and the control plane."""

import json
import subprocess
from collections import Counter
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import asdict, replace

from e2e.support.account import token
from e2e.support.api import PODS, Api, eventually
from e2e.support.scenario import write_scenario
from scheduler.analysis.lint.validity import validate
from scheduler.analysis.sources import Source, load
from scheduler.errors import ClusterError, InputError
from scheduler.kube.bulk import collection_of
from scheduler.kube.client import path_of
from scheduler.loader.files import read_entries
from scheduler.loader.formats.documents import read_documents
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.loader.schema.kind_shapes import shape_of
from scheduler.loader.templates import template_path
from scheduler.model import kinds
from scheduler.model.node_rules import tolerates
from scheduler.model.shapes import Fields, ListOf
from scheduler.model.wire import Taint
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import ObjectSet, read_objects
from tests.support.files import invoke, write
from tests.support.generate import make
from tests.support.manifests import WORKLOADS, Manifests, at, deployment, workload
from tests.support.objects import apart_from, claim, node, node_affinity, pod

SCALARS = """y Y yes yEs n NO on Off true tRue ~ null Null nULL 0 -0 +1 007 08 0o17 0O17 0x1F 0X1f
0b11 -0b11 -0x1 0x 1_000 _1 1_ 1__0 1. .5 -.5 +.5 ._5 .5_0 1.10 1.0 1e3 1E3 1e+3 1e-3 1.e3 .1e1 1e
e3 1e999 12:30 1:2:3 190:20:30.15 2024-01-02 2024-01-02T03:04:05Z 1.2.3 1,000 = 500m 1Gi 0.1e 1_0.5
9223372036854775807 18446744073709551615 123456789012345678901234567890 0777777777777777777777777
. + inf nan .Infinity""".split()  # noqa: SIM905


def test_scalars_are_read_as_kubectl_reads_them(binaries, tmp_path):
    values = [
        *SCALARS,
        "'yes'",
        '"1"',
        "!!str 1",
        "!!int '1'",
        "!!float 1",
        "! 12",
        "!!binary aGk=",
    ]
    values += ["{y: a, No: b, 010: c, 1.50: d, 1e3: e, 1e7: f, 'on': g}", "|-\n    1", "!custom 1"]
    values += ["{<<: [{a: 1}, {a: 2, b: 2}], c: 3}", "{a: 0, <<: {a: 1}}", "{<<: {a: 1}, a: 0}"]
    path = tmp_path / "scalars.yaml"
    head = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: t}\nspec:\n"
    path.write_text(head + "".join(f"  - {each}\n" for each in values))
    command = [binaries / "kubectl", "annotate", "--local", "-f", path, "a=b", "-o", "json"]
    printed = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
    theirs, ours = json.loads(printed)["spec"], read_documents(path)[0]["spec"]

    def comparable(value):  # kubectl prints what exceeds 63 bits as a float
        return float(value) if type(value) is int and value >= 2**63 else (value, value is True)

    def table(read):
        return {v: float(r) if type(r) is float else comparable(r) for v, r in zip(values, read)}

    assert table(ours) == table(theirs)


def test_the_known_fields_are_the_api_servers(api):
    def compare(shape, schema, path):
        while "properties" not in schema and (schema.keys() & {"allOf", "$ref", "items"}):
            reference = schema.get("$ref", "").rpartition("/")[2]
            schema = schemas.get(reference) or schema.get("items") or schema["allOf"][0]
        shape = shape.item if isinstance(shape, ListOf) else shape
        if isinstance(shape, Fields):
            if shape.unread is not None:
                # 1.30's alpha form of a pod's resource claim is refused on purpose.
                refused = ["source"] * path.endswith(".resourceClaims")
                assert {*shape.read, *shape.unread, *refused} >= set(schema["properties"]), path
            for name in shape.read.keys() & schema.get("properties", {}).keys():
                compare(shape.read[name], schema["properties"][name], f"{path}.{name}")

    served = [kind for kind in READ_KINDS.values() if api.request("GET", path_of(kind)).ok]
    for version in {kind.api_version for kind in served}:
        root = "api" if version == "v1" else "apis"
        schemas = api.get(f"/openapi/v3/{root}/{version}")["components"]["schemas"]
        for kind in (each.name for each in served if each.api_version == version):
            [name] = (each for each in schemas if each.endswith(f".{version[-2:]}.{kind}"))
            compare(shape_of(kind), schemas[name], kind)


def accepts(api, item, collection):
    options = {"dryRun": "All", "fieldValidation": "Strict", "allow": (400, 403, 422, 500)}
    return api.call("POST", collection, item, **options) is not None


def accepts_with_pods(api, item, collection):
    if not accepts(api, item, collection):
        return False
    if item["kind"] not in WORKLOADS:
        return True
    template = at(item, template_path(item["kind"]).split("."))
    metadata = (template.get("metadata") or {}) | {"name": "p"}
    return accepts(api, {"metadata": metadata, "spec": template["spec"]}, PODS)


def is_validated(path):
    """Leaves out what names the object, and the fields that scheduling does not read."""
    unread = {"schedule", "local", "status"}
    return (
        len(path) > 1
        and path[-1] not in ("namespace", "name")[: 2 * (len(path) == 2)]
        and unread.isdisjoint(path)
    )


def test_our_validation_agrees_with_the_api_servers(api, tmp_path, fuzz_seed):
    g, verdicts, differences = Manifests(fuzz_seed), Counter(), []
    for _ in range(150):
        valid = g.manifest()
        item, path = g.mutated(valid, is_validated)
        [entry] = read_entries([write(tmp_path, item)])
        faults = [f"{note.path}: {note.message}" for note in validate(entry)[1]]
        accepted = accepts_with_pods(api, item, collection_of(valid))
        verdicts[accepted] += 1
        if accepted == bool(faults):
            differences.append((item["kind"], path, faults, at(item, path[:-1])))
    assert not differences, "\n".join(map(str, differences))
    assert min(verdicts[True], verdicts[False]) > 20


def test_our_defaulting_agrees_with_the_api_servers(plane, api, tmp_path, request):
    limits = {"type": "Container", "max": {"cpu": "9"}, "defaultRequest": {"memory": "7Mi"}}
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    storage_class = make("storage.k8s.io/v1", "StorageClass", "usual", provisioner="a.io/b")
    storage_class["metadata"]["annotations"] = default
    scheduling = {
        "nodeSelector": {"sandbox": "yes"},
        "tolerations": [{"key": "s", "operator": "Exists"}],
    }
    classes = [
        make("v1", "Namespace", "limited"),
        make("v1", "LimitRange", "l", "limited", spec={"limits": [limits]}),
        make("scheduling.k8s.io/v1", "PriorityClass", "mild", value=3, preemptionPolicy="Never"),
        make("node.k8s.io/v1", "RuntimeClass", "boxed", handler="h", scheduling=scheduling),
        storage_class,
    ]
    api.create(*classes)
    request.addfinalizer(lambda: plane.erase("namespaces/limited", "limitranges"))
    keys = ("j", "k", "s", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    taints = [Taint(*each) for each in product(keys, ("", "v"), ("NoSchedule", "NoExecute"))]

    def summary(objects, kind):
        [record] = objects.of(kind)
        if kind is kinds.CLAIM:
            return replace(record, version="")
        # The API server drops the tolerations that others include. It also merges a spread
        # constraint's matchLabelKeys, which our rule does for itself.
        tolerated = [tolerates(record.spec.tolerations, taint) for taint in taints]
        return record.labels, tolerated, asdict(replace(record.spec, spread=(), tolerations=()))

    def ours(item):
        item["metadata"]["uid"] = "u"
        return summary(read_objects([write(tmp_path, *classes, item)]), kinds.BY_NAME[item["kind"]])

    def theirs(item, allow=()):
        stored = api.call("POST", collection_of(item), item, dryRun="All", allow=allow)
        if stored:
            stored["metadata"] |= {"resourceVersion": "1", "uid": "u"}
        return stored and summary(ObjectSet([stored]), kinds.BY_NAME[item["kind"]])

    def same(item):
        return theirs(item, allow=[403]) == ours(item)

    # Admission learns of the classes a moment after they are created.
    bare = {"containers": [{"name": "c", "image": "i"}], "priorityClassName": "mild"}
    eventually(lambda: same(pod("p", namespace="limited", runtimeClassName="boxed", **bare)))
    eventually(lambda: same(claim("c", None)))
    assert same(claim("c", ""))
    assert same(
        pod("p", {"a": None}, nodeSelector={"b": None}, affinity=node_affinity("c", "In", None))
    )
    g = Manifests(0)
    for _ in range(60):
        item = g.pod("p", rules=0.6)
        item["metadata"]["namespace"] = "limited"
        item["spec"].pop("resources", None)
        item["spec"] |= g.optional(
            runtimeClassName=(0.3, lambda: "boxed"),
            priorityClassName=(0.3, lambda: "mild"),
        )
        assert theirs(item) == ours(item)


def test_a_snapshot_gives_the_live_answers(plane, api, tmp_path, monkeypatch):
    monkeypatch.setattr("scheduler.analysis.listing.PAGE_SIZE", 7)
    write_scenario(api, 3)
    live = ["--kubeconfig", plane.kubeconfig]
    served = (path for path in map(path_of, kinds.KINDS) if api.request("GET", path).ok)
    whole = [item for path in served for item in api.items(path)]
    assert load(Source(kubeconfig=plane.kubeconfig)).records == ObjectSet(whole).records
    for name in ("s.json", "s.yaml"):
        assert invoke("snapshot", *live, tmp_path / name).exit_code == 0
        assert read_objects([tmp_path / name]).records == ObjectSet(whole).records

    def findings(*source):
        found = json.loads(invoke("lint", *source, "-o", "json").stdout)["findings"]
        return sorted((each["rule"], each["object"], each["message"]) for each in found)

    assert findings(*live) == findings("-f", tmp_path / "s.json") != []


def test_files_go_on_top_of_the_cluster_only_with_live(plane, api, tmp_path):
    api.create(node("a"), node("b"))
    files = [write(tmp_path, node("b", {"from": "file"}), pod("p", namespace=None))]
    config = json.loads(plane.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "team"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    for live, nodes, namespace in ((True, [None, "file"], "team"), (False, ["file"], "default")):
        objects = load(Source(files, live, kubeconfig=tmp_path / "kubeconfig"))
        assert [each.labels.get("from") for each in objects.of(kinds.NODE)] == nodes
        assert objects.of(kinds.POD)[0].namespace == namespace


def test_the_schedulers_own_account_can_ask_and_a_stranger_cannot(plane, api, caplog):
    api.create(node("a"))
    account = plane.write_kubeconfig("asker", {"token": token(api)})
    assert len(load(Source(kubeconfig=account)).of(kinds.NODE)) == 1
    assert "going on without deployments" in caplog.text
    with pytest.raises(ClusterError, match="cannot list namespaces"):
        load(Source(kubeconfig=plane.write_kubeconfig("stranger", {"token": "none"})))


def test_workloads_expand_as_the_controllers_expand_them(binaries, tmp_path):
    claims = {"volumeClaimTemplates": [claim("data", "s")], "podManagementPolicy": "Parallel"}
    objects = [
        node("a"),
        node("b", taints=[{"key": "k", "effect": "NoSchedule"}]),
        node("c", taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
        deployment("web", 2, affinity=apart_from("web", matchLabelKeys=["pod-template-hash"])),
        workload("StatefulSet", "db", 2, fields=claims | {"ordinals": {"start": 5}}),
        workload("ReplicaSet", "set", 2),
        workload("ReplicationController", "old", 2),
        workload("Job", "job", 3, fields={"completions": 2, "completionMode": "Indexed"}),
        workload(
            "DaemonSet", "agent", hostNetwork=True, affinity=node_affinity("x", "DoesNotExist")
        ),
        workload("CronJob", "yearly"),
    ]

    def described(pod):
        # Names and hashes are random, so they are compared by presence.
        chance = ("hash", "uid")
        labels = sorted((k, "" if k.endswith(chance) else v) for k, v in pod.labels.items())
        terms = [len(term.incoming_pods.selector.requirements) for term in pod.spec.affinity.terms]
        spec = pod.spec
        return repr(
            (
                labels,
                spec.controller[:2],
                terms,
                sorted(map(repr, spec.tolerations)),
                spec.required_nodes,
                pod.mounts,
            )
        )

    ours = expand(ObjectSet(objects))
    with ControlPlane(binaries) as plane:
        api = Api(plane)
        api.create(*objects)
        plane.start_controllers()
        eventually(lambda: len(api.items(PODS)) >= len(ours.of(kinds.POD)))
        theirs = load(Source(kubeconfig=plane.kubeconfig))
        command = [binaries / "kubectl", "--kubeconfig", plane.kubeconfig, "--cache-dir", tmp_path]
        dump = subprocess.check_output([*command, "get", "all,pvc,nodes", "-o", "yaml"], timeout=60)
    assert sorted(map(described, ours.of(kinds.POD))) == sorted(
        map(described, theirs.of(kinds.POD))
    )
    assert [c.key for c in ours.of(kinds.CLAIM)] == [c.key for c in theirs.of(kinds.CLAIM)]

    # With their pods beside them, workloads lack nothing, and one more replica joins the others.
    (tmp_path / "all.yaml").write_bytes(dump)
    assert expand(read_objects([tmp_path / "all.yaml"])).of(kinds.POD) == theirs.of(kinds.POD)
    assert not any(validate(entry)[1] for entry in read_entries([tmp_path / "all.yaml"]))
    objects[3]["spec"]["replicas"] = 3
    others = [each for each in theirs.entries(*READ_KINDS) if each.kind != "Deployment"]
    scaled = expand(ObjectSet([*others, objects[3]])).of(kinds.POD)
    web = [each for each in scaled if each.labels["app"] == "web"]
    assert len(web) == 3
    assert web[-1].schedules_like(web[0])


def test_kustomize_folders_are_rendered_by_kubectl(binaries, monkeypatch):
    monkeypatch.setenv("PATH", str(binaries))
    monkeypatch.chdir(Path(__file__).parents[1] / "tests" / "faults")
    result = invoke("simulate", "-k", "kustomize/base", "-f", "nodes.yaml", "-o", "json")
    assert list(json.loads(result.stdout)["placed"]) == [f"prod/web-{i}" for i in range(7)]
    with pytest.raises(InputError, match="-k absent: kubectl failed"):
        invoke("simulate", "-k", "absent")
