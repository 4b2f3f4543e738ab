"""Small inputs on which a plausible simplification gives the wrong answer."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from scheduler.errors import InputError
from tests.support.asking import running
from tests.support.files import invoke, snapshot_of, write
from tests.support.objects import node

ROOT = Path(__file__).parents[1]
POOL = ROOT / "manifests" / "components" / "pool" / "config.yaml"


@pytest.fixture(autouse=True)
def among_the_inputs(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "faults")


def answer(command, *more, code=0):
    result = invoke(*command.split(), *more, "-o", "json")
    found = json.loads(result.stdout)
    assert result.exit_code == code
    assert result.stderr.splitlines() == [f"warning: {each}" for each in found["warnings"]]
    return found


def test_an_autoscaler_raises_the_count_to_its_minimum():
    found = answer("simulate -f hpa.yaml -f nodes.yaml")
    assert len(found["placed"]) == 9
    assert "between 9 and 20" in found["warnings"][0]


def test_an_absent_count_keeps_the_clusters(tmp_path):
    deployment, _ = yaml.safe_load_all(Path("hpa.yaml").read_text())
    deployment["spec"]["replicas"] = 12
    cluster = write(tmp_path, snapshot_of(deployment))
    found = answer("simulate -f nodes.yaml -f hpa-bigger.yaml -f", cluster, code=1)
    assert (len(found["placed"]), len(found["pending"])) == (6, 6)


def test_a_replacement_asks_what_the_template_does():
    [blocker] = answer("drain-check n1 -f resized-pod.yaml", code=1)["nodes"]["n1"]["blockers"]
    assert "Insufficient cpu" in blocker["reason"]


def test_an_ordered_stateful_set_stops_at_its_first_pending_pod():
    found = answer("simulate -f ordered-ready.yaml", code=1)
    names = [list(found[key]) for key in ("placed", "pending", "not_created")]
    assert names == [["default/db-0"], ["default/db-1"], ["default/db-2"]]
    assert answer("explain sts/db -f ordered-ready.yaml", code=1)["pod"] == "default/db-1"
    assert "waits for db-1" in answer("explain db-2 -f ordered-ready.yaml", code=1)["message"]


@pytest.mark.parametrize(
    ("name", "fits", "limit"),
    [
        ("limit-range", 0, "maximum cpu usage per Container is 500m"),
        ("quota", 2, "exceeded quota"),
        ("local-disk", 4, "did not have enough free storage"),
    ],
)
def test_capacity_ends_at_the_first_bound(name, fits, limit):
    nodes = " -f nodes.yaml" * (name == "quota")
    found = answer(f"capacity --workload {name}-app.yaml -f {name}.yaml{nodes}")
    assert (found["fits"], sum(found["by_node"].values()), found["exact"]) == (fits, fits, True)
    assert limit in found["limit"]


def test_a_new_node_runs_the_static_pod_too():
    assert answer("capacity --node-template n1 -f static-pod.yaml")["pools"]["n1"]["nodes"] == 4


def test_explain_names_the_node_that_a_claim_is_promised_to():
    [cause] = answer("explain db -f promised-claim.yaml", code=1)["causes"]
    assert "gone-7, which does not exist" in cause["rule"]


@pytest.mark.parametrize("options", [(), ("--config", POOL)], ids=["unknown", "given"])
def test_a_pools_only_node_is_held_and_the_others_are_not(tmp_path, options):
    taint = {"key": "scheduler", "value": "tessera", "effect": "NoSchedule"}
    pool = node("pool", {"scheduler": "tessera"}, cpu="16", taints=[taint])
    nodes = write(tmp_path, pool, node("a", cpu="16"), node("b", cpu="16"))
    found = answer("drain-check -f pool-pods.yaml -f", nodes, *options)
    verdicts = {name: (each["drainable"], each["pods"]) for name, each in found["nodes"].items()}
    assert verdicts == {"a": (True, 1), "b": (True, 1), "pool": (False, 3)}
    assert bool(found["warnings"]) == (not options)
    assert answer("lint -f pool-pods.yaml -f", nodes, *options)["findings"] == []


def test_a_pools_configuration_leaves_other_schedulers_pods_alone(tmp_path):
    objects = write(tmp_path, node("a"), node("b"), running("web", "a", schedulerName="other"))
    assert answer("drain-check a -f", objects, "--config", POOL)["nodes"]["a"]["drainable"]


def test_lint_knows_that_a_pool_has_no_nodes():
    found = answer("lint -f pool-pods.yaml -f nodes.yaml --config", POOL, code=1)["findings"]
    assert [(each["object"], each["rule"]) for each in found] == [
        ("Deployment default/mine", "no-matching-node")
    ]


@pytest.mark.parametrize(
    ("name", "placed", "warning"),
    [
        ("operator-cr", 0, "Prometheus big"),
        ("helm-hooks", 0, "Job default/uninstall, Pod default/smoke"),
        ("repeated-key", 2, ""),
    ],
)
def test_a_charts_other_objects(name, placed, warning):
    found = answer(f"simulate -f {name}.yaml -f nodes.yaml")
    assert len(found["placed"]) == placed
    assert [warning in each for each in found["warnings"]] == [True] * bool(warning)


@pytest.mark.parametrize("text", ["", "# Source: chart/templates/web.yaml\n---\n"])
def test_an_empty_source_is_an_error_beside_others(tmp_path, text):
    (tmp_path / "empty.yaml").write_text(text)
    for source in (tmp_path / "empty.yaml", tmp_path, "-"):
        with pytest.raises(InputError, match="holds no Kubernetes object"):
            invoke("lint", "-f", "nodes.yaml", "-f", source, stdin=text)


@pytest.mark.parametrize("source", ["kustomize", "kustomize/base/kustomization.yaml"])
def test_a_kustomize_source_is_not_read_as_it_stands(source):
    with pytest.raises(InputError, match="Use -k kustomize/base"):
        invoke("lint", "-f", source)


def test_a_charts_source_is_not_read_as_it_stands(tmp_path):
    shutil.copy("nodes.yaml", tmp_path / "Chart.yaml")
    with pytest.raises(InputError, match="helm template"):
        invoke("lint", "-f", tmp_path)


def test_kustomize_must_be_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs kustomize or kubectl"):
        invoke("lint", "-k", "kustomize/base")


def test_lint_finds_a_budget_that_blocks_and_one_that_selects_nothing():
    rules = [each["rule"] for each in answer("lint -f pdb.yaml")["findings"]]
    assert rules == ["budget-blocks-drain", "budget-selects-nothing"]


def test_lint_suggests_the_current_zone_key():
    text = json.dumps(answer("lint -f old-zone-key.yaml -f nodes.yaml")["findings"])
    assert "use topology.kubernetes.io/zone" in text
    assert "csi" not in text
