"""The extender's verbs on the engine, its reading of requests, and its flags."""

import json
import re
from pathlib import Path

import msgspec
import pytest
import yaml
from typer.testing import CliRunner

from scheduler import node_filter, scorer
from scheduler.cli.main import app
from scheduler.engine.core import Engine
from scheduler.engine.events import ObjectChanged
from scheduler.errors import InputError
from scheduler.extender import protocol
from scheduler.extender.endpoint import Endpoint
from scheduler.extender.engine import for_extender
from scheduler.extender.metrics import ExtenderMetrics
from scheduler.extender.verbs import UNKNOWN_NODE, Verbs
from scheduler.framework.reasons import PodFaultError, Unresolvable
from scheduler.loader.configuration import load_config
from scheduler.sim.objects import ObjectSet
from tests.support.indexes import check
from tests.support.objects import apart_from, configuration, node, pod

ROOT = Path(__file__).parents[1]
TIGHT_PACK = ROOT / "examples" / "tight_pack.py"
NODES = [node(name, {"rank": rank}) for name, rank in zip("abcd", ("0", "50", "99", "100"))]
NEWCOMER = pod("new", cpu="64", schedulerName="default-scheduler")


@node_filter
def picky(pod, nodes):
    yield Unresolvable("unranked"), nodes.number("rank") == 0
    yield "noisy", nodes.matching({"app": "noisy"}) > 0


@scorer
def by_rank(pod, nodes):
    return nodes.number("rank")


def resident(name, host, app):
    item = pod(name, {"app": app}, nodeName=host)
    item["metadata"]["uid"] = name
    return item


def extender(*plugins, config=None):
    loaded, metrics = load_config(config, plugins), ExtenderMetrics()
    engine = Engine(loaded if config else for_extender(loaded), None, metrics, every_pod=True)
    residents = [resident("n1", "b", "noisy"), resident("q", "b", "quiet")]
    for kind, record in ObjectSet([*NODES, *residents]).records:
        engine.handle(ObjectChanged(0, kind, record.key, record))
    verbs = Verbs(engine, metrics)

    def ask(verb, **fields):
        read = protocol.read_preemption if verb == "preempt" else protocol.read_candidates
        reply = getattr(verbs, verb)(read(json.dumps({"Pod": NEWCOMER} | fields).encode()))
        check(engine.cluster)
        return json.loads(msgspec.json.encode(reply))

    return ask


def priorities(ask, *names):
    return [each["Score"] for each in ask("prioritize", NodeNames=names)]


def test_filter_answers_in_the_form_that_was_asked():
    ask = extender(picky)
    rejected = {"FailedNodes": {"b": "noisy"}, "Error": ""}
    assert ask("filter", Nodes=None, NodeNames=[*"dcbaz"]) == rejected | {
        "Nodes": None,
        "NodeNames": ["d", "c"],
        "FailedAndUnresolvableNodes": {"a": "unranked", "z": UNKNOWN_NODE},
    }
    assert ask("filter", nodes={"items": NODES}, nodenames=None) == rejected | {
        "Nodes": {"items": NODES[2:]},
        "NodeNames": None,
        "FailedAndUnresolvableNodes": {"a": "unranked"},
    }
    assert ask("filter", Nodes={"items": None})["Nodes"] == {"items": []}
    assert ask("prioritize", NodeNames=[]) == []


def test_whole_nodes_are_judged_as_sent_and_then_forgotten():
    ask, sent = extender(picky), [node("a", {"rank": "1"}), node("z", {"rank": "1"}), node("c")]
    assert ask("filter", Nodes={"items": sent})["Nodes"]["items"] == sent[:2]
    assert ask("filter", NodeNames=[*"azc"])["NodeNames"] == ["c"]


def test_built_in_rules_run_only_with_a_configuration():
    assert extender()("filter", NodeNames=["c"])["NodeNames"] == ["c"]
    assert priorities(extender(), *"abc") == [0, 0, 0]
    reply = extender(config=configuration())("filter", NodeNames=["c"])
    assert reply["FailedAndUnresolvableNodes"] == {"c": "Insufficient cpu"}


def test_a_pod_gets_its_own_profile_or_else_the_first():
    off = {"schedulerName": "lax", "plugins": {"filter": {"disabled": [{"name": "*"}]}}}
    ask = extender(config=configuration({"schedulerName": "strict"}, off))
    assert ask("filter", NodeNames=["c"])["NodeNames"] == []
    lax = pod("p", cpu="64", schedulerName="lax")
    assert ask("filter", Pod=lax, NodeNames=["c"])["NodeNames"] == ["c"]


def test_priorities_keep_a_declared_scale_and_a_sole_winner():
    assert priorities(extender(by_rank), *"abcdz") == [0, 5, 9, 10, 0]
    assert priorities(extender(by_rank), *"cb") == [10, 0]
    wide = scorer(range=(0, 1000))(by_rank.function)
    assert priorities(extender(wide), *"ab") == [0, 1]
    narrow = scorer(range=(-200, 200))(by_rank.function)
    assert priorities(extender(narrow), *"abcd") == [5, 6, 6, 7]


def test_a_failing_scorer_is_skipped_and_a_failing_filter_is_an_error():
    def broken(pod, nodes):
        raise KeyError("oops")

    assert priorities(extender(by_rank, scorer(broken)), *"ad") == [0, 10]
    with pytest.raises(PodFaultError, match=r'"broken" filter plugin: .*test_extender.py:\d+'):
        extender(node_filter(broken))("filter", NodeNames=["a"])


@pytest.mark.parametrize(
    ("key", "shape"),
    [
        ("NodeNameToMetaVictims", lambda uid: {"UID": uid}),
        ("nodeNameToVictims", lambda uid: {"metadata": {"uid": uid}, "spec": {}}),
    ],
)
def test_preempt_keeps_the_nodes_that_the_evictions_cure(key, shape):
    def kept(**victims):
        request = {
            name: {"Pods": list(map(shape, uids)), "NumPDBViolations": 1}
            for name, uids in victims.items()
        }
        return extender(picky)("preempt", **{key: request})["NodeNameToMetaVictims"]

    assert kept(a=["x"], b=["q"], z=["x"]) == {}
    assert list(kept(b=["x"], c=["n1"])) == ["c"]
    assert kept(b=["n1", "unseen"]) == {
        "b": {"Pods": [{"UID": "n1"}, {"UID": "unseen"}], "NumPDBViolations": 1}
    }


def test_built_in_rules_see_the_evictions_too():
    ask, shy = extender(config=configuration()), pod("shy", affinity=apart_from("noisy"))
    for victim, kept in (("q", []), ("n1", ["b"])):
        reply = ask("preempt", Pod=shy, NodeNameToMetaVictims={"b": {"Pods": [{"UID": victim}]}})
        assert list(reply["NodeNameToMetaVictims"]) == kept


@pytest.mark.parametrize(
    ("read", "body", "message"),
    [
        (protocol.read_candidates, b"", "the body: "),
        (protocol.read_candidates, b"[]", "the body: Expected `object`"),
        (protocol.read_candidates, b'{"\xff": 1}', "the body: "),
        (protocol.read_candidates, b'{"Pod":' + b"[" * 100_000, "the body: "),
        (protocol.read_candidates, {"Pod": None, "NodeNames": []}, "Pod: required"),
        (protocol.read_candidates, {"Pod": {}, "NodeNames": []}, "Pod.metadata.name: required"),
        (protocol.read_candidates, {"Pod": {"spec": 1}}, "Pod.spec: Expected `object`"),
        (protocol.read_candidates, {"Pod": pod("p", cpu="lots"), "NodeNames": []}, "lots"),
        (protocol.read_candidates, {"Pod": NEWCOMER}, "Nodes or NodeNames: required"),
        (protocol.read_candidates, {"Pod": NEWCOMER, "NodeNames": [1]}, "NodeNames: Expected"),
        (protocol.read_candidates, {"Pod": NEWCOMER, "Nodes": {"items": [1]}}, "Nodes.items[0]"),
        (protocol.read_preemption, {"Pod": NEWCOMER}, "NodeNameToMetaVictims: required"),
        (
            protocol.read_preemption,
            {"Pod": NEWCOMER, "NodeNameToVictims": {"a": {"Pods": [{}]}}},
            "NodeNameToVictims.a.Pods[0].UID: required",
        ),
        (protocol.read_binding, {"podName": "p", "podNamespace": "d"}, "PodUID: required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_is_refused_by_field(read, body, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(body if isinstance(body, bytes) else json.dumps(body).encode())


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "192.0.2.1", "extender.example"])
def test_beyond_loopback_needs_client_certificates(host):
    """An Endpoint opens no socket."""
    files = Path("tls.crt"), Path("tls.key"), Path("ca.crt")
    for given in ((), files[:2]):
        with pytest.raises(InputError, match="--client-ca-file are required"):
            Endpoint(host, 1, *given)
    assert Endpoint(host, 1, *files).url.startswith("https://")


def test_tls_files_are_checked(tmp_path):
    (junk := tmp_path / "junk").write_text("junk")
    for files, message in (
        ((junk, None), "go together"),
        ((None, None, junk), "--client-ca-file needs"),
        ((junk, junk), "junk: not pem"),
        ((junk, tmp_path / "absent"), "absent: No such file"),
    ):
        with pytest.raises(InputError, match=message):
            Endpoint("::1", 1, *files).tls()


def test_the_printed_configuration_is_the_manual_s(monkeypatch):
    monkeypatch.setattr("scheduler.cli.extender.configure_logging", lambda *_, **__: None)
    result = CliRunner().invoke(app, ["extender", "--plugin", str(TIGHT_PACK), "--print-config"])
    shown = re.search("```yaml\n(.*?)```", (ROOT / "docs" / "extender.md").read_text(), re.S)[1]
    assert yaml.safe_load(result.stdout) == yaml.safe_load(shown)
