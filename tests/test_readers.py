"""Every form of a file gives the same records, and a wrong one a clear error."""

import codecs
import io
import json
import re
import sys

import pytest
import yaml

from scheduler.analysis.lint.run import lint
from scheduler.analysis.snapshot import snapshot_text
from scheduler.errors import InputError
from scheduler.loader.files import read_entries
from scheduler.loader.formats.documents import read_documents
from scheduler.loader.templates import only_workload
from scheduler.model import kinds
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import ObjectSet, read_objects
from tests.support.files import write
from tests.support.generate import make
from tests.support.manifests import Manifests, deployment
from tests.support.objects import apart_from, node, pod

NODES = [node("a", {"city": "zurich"}), node("b")]
PODS = [pod("p", {"app": "web"}, affinity=apart_from("web")), pod("q", nodeName="a")]
PODS[0]["metadata"]["annotations"] = {"note": "café \U0001f600"}
OBJECTS = [*NODES, *PODS]
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}
YAML = yaml.safe_dump_all(OBJECTS, allow_unicode=True)
OTHER_KINDS = [
    make("v1", "ConfigMap", "c", data={"template": "{{ .Values.x }}"}),
    make("serving.knative.dev/v1", "Service", "s", spec={"selector": 7}),
    make("example.com/v1", "AllowList", "l", items=["a", "b"]),
    {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"},
]


def typed(kind, items):
    bare = [{k: v for k, v in each.items() if k not in ("kind", "apiVersion")} for each in items]
    return {"apiVersion": "v1", "kind": f"{kind}List", "items": bare}


FORMS = {
    "documents": YAML.encode(),
    "kubectl yaml": yaml.safe_dump(LIST).encode(),
    "kubectl json": json.dumps(LIST, indent=4).encode(),
    "json with tabs": json.dumps(LIST, indent="\t").encode(),
    "json floats": json.dumps(LIST)
    .replace('"spec": {"sch', '"spec": {"priority": 0.0, "sch')
    .encode(),
    "json array": json.dumps(OBJECTS).encode(),
    "json in a row": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "json documents": "\n---\n".join(json.dumps(o, ensure_ascii=False) for o in OBJECTS).encode(),
    "flow yaml": yaml.safe_dump(LIST, default_flow_style=True).encode(),
    "typed lists": yaml.safe_dump_all([typed("Node", NODES), typed("Pod", PODS)]).encode(),
    "nested lists": json.dumps(LIST | {"items": [typed("Node", NODES), *PODS]}).encode(),
    "empty documents": f"---\n# Source: a.yaml\n---\n\n{YAML}\n...\n---\nnull\n---\n".encode(),
    "empty lists": f"{YAML}---\nkind: List\nitems: []\n---\nkind: PodList\nitems:\n".encode(),
    "other kinds": yaml.safe_dump_all([*OTHER_KINDS, *OBJECTS]).encode(),
    "twice": f"{YAML}---\n{YAML}".encode(),
    "comments": YAML.replace("\nmetadata:", "\n# {{ a }}\nmetadata: # b").encode(),
    "numbers": YAML.replace("'4'", "4.0").replace("100m", "0.1").replace("'110'", "11e1").encode(),
    "bom": YAML.encode("utf-8-sig"),
    "joined boms": YAML.replace("---", "\ufeff---").encode("utf-8-sig"),
    "crlf": YAML.replace("\n", "\r\n").encode(),
    "powershell": YAML.replace("\n", "\r\n").encode("utf-16"),
    "powershell json": json.dumps(LIST, indent=4).replace("\n", "\r\n").encode("utf-16"),
    "utf-16 be": codecs.BOM_UTF16_BE + YAML.encode("utf-16-be"),
    "utf-16 bare": YAML.encode("utf-16-le"),
}


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "f.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "f.yaml"

    return file


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(file, form):
    assert read_objects([file(FORMS[form])]).records == ObjectSet(OBJECTS).records


def test_folders_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "deeper").mkdir()
    (tmp_path / ".git").mkdir()
    (tmp_path / "deeper" / "loop").symlink_to(tmp_path)
    write(tmp_path, NODES[0], name="a.JSON")
    write(tmp_path / "deeper", NODES[1], name="b.yml")
    (tmp_path / "values.yaml").write_text("replicas: 3")
    (tmp_path / "patch.yaml").write_text("- {op: remove, path: /spec}")
    for ignored in ("README.md", ".git/c.yaml"):
        (tmp_path / ignored).write_text("{{")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(PODS).encode())))
    assert read_objects([tmp_path, "-"]).records == ObjectSet(OBJECTS).records


def test_the_namespace_serves_only_objects_without_one(tmp_path):
    path = write(tmp_path, pod("p", namespace=None), pod("q", namespace="own"), node("n"))
    keys = [each.key for each in read_entries([path], "given")]
    assert keys == [("Pod", "given", "p"), ("Pod", "own", "q"), ("Node", "", "n")]


def test_anchors_and_merges(file):
    text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3}\nd: [*a, *a]"
    [read] = read_documents(file(text))
    assert read["c"] == {"x": 1, "w": 2, "z": 3}
    assert read["d"] == [read["a"]] * 2


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("yes", True), ("n", False), ("Off", False), ("yEs", "yEs"), ("'yes'", "yes"), ("~", None),
        ("010", 8), ("0o10", 8), ("08", 8), ("0x1F", 31), ("1_000", 1000), ("1e3", 1000),
        ("1.10", 1.1), ("12:30", "12:30"), ("2024-01-02", "2024-01-02"), ("1.2.3", "1.2.3"),
        ("=", "="), ("!!str 5", "5"), ("1e999", "1e999"), ("500m", "500m"),
    ],
)  # fmt: skip
def test_scalars(file, text, value):
    [read] = read_documents(file(f"key: {text}"))
    assert (read["key"], type(read["key"])) == (value, type(value))


HEAD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n"
TERM = f"""{HEAD}  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - key: cores
"""
DEPLOYMENT = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec:\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))
DEEP_ALIASES = "a0: &a0 []\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 300))
WRONG = [
    (TERM + "                operator: Gt\n                values: [8]", 13, "got `int`; quote it"),
    (TERM + "                operator: IsIn", 12, "'IsIn' is not one of In, NotIn"),
    (HEAD + "  nodeSelector:\n    a.io/ssd: yes", 7, "a.io/ssd: Expected `str`, got `bool`"),
    (HEAD + "  nodeSelector:\n    zone: a b", 7, "is not a label value"),
    (HEAD + "  overhead: {memory: 1GB}", 6, "'1GB' is not a quantity"),
    (HEAD + "  afinity: {}", 6, "did you mean affinity?"),
    (HEAD + "  podAntiAffinity: {}", 6, "it belongs further in, at affinity.podAntiAffinity"),
    (HEAD + "  affinity:\n    tolerations: []", 7, "it belongs further out"),
    (DEPLOYMENT + "  nodeSelector: {}", 5, "at template.spec.nodeSelector"),
    (DEPLOYMENT + "  replicas: '3'", 5, "spec.replicas: Expected `int`"),
    (DEPLOYMENT + "  replicas: -1", 5, "must be at least 0"),
    (DEPLOYMENT + "  replicas: 2000000000", 5, "the limit is 500,000"),
    (DEPLOYMENT + "  template: {spec: {priorityClassName: gold}}", 5, "no PriorityClass gold"),
    (HEAD + "\tnodeName: a", 6, "a tab is used for indentation"),
    (HEAD + "  nodeName: {{ .Values.node }}", 6, "unrendered template"),
    (HEAD + "  {{- if .Values.node }}\n  nodeName: a", 6, "unrendered template"),
    (HEAD + "  nodeName: a\n{{- end }}\n", 7, "unrendered template"),
    (HEAD + "  nodeName: {{ .Release.Name }}-a", 6, "unrendered template"),
    (HEAD + "  nodeSelector: {pool: '{{ pool }}'}", 6, "unrendered template"),
    (HEAD + "  nodeSelector:\n    pool: ${POOL}", 7, "unrendered template"),
    (DEPLOYMENT + "  replicas: ${COUNT}", 5, "unrendered template"),
    (HEAD + "  nodeName: a\n  nodeName: b", 7, "nodeName appears twice"),
    (
        '{"kind": "Pod", "metadata": {"name": "p"},\n"spec": {},\n"spec": {"nodeName": "a"}}',
        1,
        "spec: appears twice",
    ),
    (HEAD + "  nodeName: *a", 6, "refers to no anchor"),
    (HEAD + "  priority: .inf", 6, "quote it"),
    (HEAD.replace("Pod", "pod"), 2, "did you mean Pod?"),
    (HEAD.replace("Pod", "' Pod '"), 2, "did you mean Pod?"),
    (HEAD.replace("Pod", "\uff30\uff4f\uff44"), 2, "did you mean Pod?"),
    (DEPLOYMENT.replace("Deployment", "Deploymnet"), 2, "did you mean Deployment?"),
    (DEPLOYMENT.replace("apps/v1", "extensions/v1beta1"), 1, "a Deployment is in apps/v1"),
    (DEPLOYMENT.replace("apps/v1", "apps/v1beta2"), 1, "a Deployment is in apps/v1"),
    (HEAD.replace("name: p", "name: 7"), 4, "must be text"),
    (HEAD.replace("name: p", "labels: {}"), 3, "has no metadata.name"),
    ("---\n---\nreplicas: 3", 3, "it has no kind"),
    ("NAME   READY\nweb-0  1/1", 1, "not a Kubernetes object"),
    ('{"kind": "List",\n"items": [\n{"kind": "Pod"', 3, "is not JSON"),
    (json.dumps(LIST | {"items": [*NODES, pod("p", priority="x")]}, indent=1), 0, "got `str`"),
    (b"a: b\nc: \xe9", 2, "is not UTF-8 text"),
    (b"a: b\nc: \x01", 2, "is not YAML or JSON text"),
    (
        '{"kind": "Pod",\n"metadata": {"name": "p"},\n"spec": {"priority": NaN}}',
        3,
        "Expected `int`, got `str`",
    ),
    ('{"kind": "Pod",\n"spec": {"priority": NaN} "x"}', 2, "is not JSON"),
    (HEAD + "\xa0\xa0nodeName: a", 6, "a no-break space"),
    ("```yaml\n" + HEAD, 1, "a Markdown code fence"),
    (HEAD + "  nodeName: 'a '", 6, "'a ' holds a space"),
    ("a: &a [*a]", 1, "refers to no anchor"),
    ("a: " + "[" * 100_000, 1, "nested more than 200"),
    (DEEP_ALIASES, 200, "nested more than 200"),
    (BOMB, 20, "aliases expand to more than 64 MiB"),
    ("kind: List\nmetadata: {tessera.dev/snapshot: 2}\nitems: []", 1, "snapshot of format 2"),
]


@pytest.mark.parametrize(("text", "line", "cause"), WRONG, ids=[each[2] for each in WRONG])
def test_a_wrong_file_is_refused_with_its_line_and_cause(file, text, line, cause):
    line = line or text[: text.index('"priority"')].count("\n") + 1
    with pytest.raises(InputError, match=rf"f\.yaml:{line}: .*{re.escape(cause)}"):
        expand(read_objects([file(text)]))


def test_what_cannot_be_read_is_refused(tmp_path, file, monkeypatch):
    with pytest.raises(InputError, match="absent: No such file"):
        read_objects([tmp_path / "absent"])
    with pytest.raises(InputError, match=r"holds no \.yaml"):
        read_objects([tmp_path])
    with pytest.raises(InputError, match="holds no Kubernetes object"):
        read_objects([file("---\n# nothing\n")])
    with pytest.raises(InputError, match="nested more than"):
        read_objects([file('{"a":' * 100_000 + "1" + "}" * 100_000)])
    with file("").open("wb") as sparse:
        sparse.truncate(5 * 2**30)
    with pytest.raises(InputError, match="larger than 4 GiB"):
        read_objects([tmp_path / "f.yaml"])


def test_two_objects_of_one_name_point_at_each_other(tmp_path):
    files = [write(tmp_path, deployment("d", i), name=f"{i}.json") for i in (1, 2)]
    with pytest.raises(InputError, match=r"2\.json:5: .*appears twice.*1\.json:5"):
        read_objects(files)


def test_a_field_of_a_newer_kubernetes_passes(tmp_path):
    assert read_objects([write(tmp_path, pod("p", workloadRef={}))]).of(kinds.POD)[0].name == "p"


def test_replicas_in_a_file_keep_their_own_name_and_node(tmp_path):
    pods = [pod(f"p{i}", nodeName=name) for i, name in enumerate(["a", "b", ""])]
    assert read_objects([write(tmp_path, *pods)]).records == ObjectSet(pods).records


def test_one_workload_is_read_from_a_file(tmp_path):
    def workload_among(*objects):
        return only_workload(read_entries([write(tmp_path, *objects)]), "file")

    assert workload_among(node("n"), deployment("d", 3)).replicas == 3
    with pytest.raises(InputError, match="must hold one workload or Pod, not 2"):
        workload_among(pod("p"), pod("q"))


def outcomes(path):
    """Each reader answers, or says what is wrong and in which file."""
    for read in (
        lambda: expand(read_objects([path])),
        lambda: lint(read_entries([path])),
        lambda: list(snapshot_text(read_objects([path]).entries("Pod", "Deployment", "Node"))),
    ):
        try:
            read()
            yield "answer"
        except InputError as error:
            assert str(error).startswith(str(path))
            yield "error"


def test_any_objects_give_an_answer_or_a_clear_error(file, fuzz_seed):
    g, seen = Manifests(fuzz_seed), set()
    for _ in range(40):
        objects = [g.node("n0"), g.pod("running", "n0"), g.manifest()]
        if g.chance(0.3):
            for each in objects:
                each["metadata"]["resourceVersion"] = "1"
        data = LIST | {"items": objects}
        if g.chance(0.3):
            data["metadata"] = {"tessera.dev/snapshot": 1}
        for _ in range(g.randint(1, 4)):
            data, _ = g.mutated(data, lambda path: path != ("items",))
        seen.update(outcomes(file(json.dumps(data))))
    assert seen == {"answer", "error"}


def test_any_bytes_give_an_answer_or_a_clear_error(file, fuzz_seed):
    g, seen = Manifests(fuzz_seed), set()
    pieces = r"""{ } [ ] : , " ' # &a *a <<: ? ! !!int !!binary | > % --- {{ \ \ud800 1e999 ~"""
    pieces = [*pieces.encode().split(), b"\n", b"\t", b" ", b"\0", b"\xff", b"\r", b"9" * 5000]
    for _ in range(100):
        text = bytearray(g.choice(list(FORMS.values())))
        for _ in range(g.randint(1, 3)):
            start = g.randrange(len(text))
            text[start : start + g.choice([0, 0, 1, 5, 200])] = g.choice(pieces)
        seen.update(outcomes(file(bytes(text))))
    assert seen == {"answer", "error"}
