"""What worked with release 0.1.0 still does. tests/released/README.md describes the samples."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command

from scheduler import __version__
from scheduler.cli.main import app
from scheduler.framework.policy_resource import SchedulingPolicy, choose
from scheduler.loader.configuration import load_config
from scheduler.model.strict import convert
from tests.released.observe import flags
from tests.support.files import invoke
from tests.support.objects import node, pod
from tests.support.waiting import eventually

SAMPLES = Path(__file__).parent / "released"
OBSERVED = json.loads((SAMPLES / "observed.json").read_text())
LAB = "lab compare --policy default plugins.py -f snapshot.json --seeds 1 --jobs 1 --out lab"
BENCH = "bench --mode engine -w plain --nodes 6 --running 4 --pending 2 --repeats 1 --out bench"


@pytest.fixture(autouse=True)
def among_the_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))


def read(name):
    return json.loads(Path(name).read_text())


def leaves(data, path=""):
    """Each value by its path, so that old output can be looked for in output that has grown."""
    if isinstance(data, list) and all(isinstance(each, str) for each in data):
        return {path: sorted(data)}
    if isinstance(data, dict | list) and data:
        items = data.items() if isinstance(data, dict) else enumerate(data)
        return {k: v for key, each in items for k, v in leaves(each, f"{path}/{key}").items()}
    return {path: data}


def changed(old, new):
    new = leaves(new)
    return {k: (v, new.get(k, "absent")) for k, v in leaves(old).items() if new.get(k, ...) != v}


def test_every_flag_remains_with_its_default():
    differences = changed(OBSERVED["flags"], flags(get_command(app)))
    # A default of None is worked out by the command.
    assert {flag: pair for flag, pair in differences.items() if pair[1] != "None"} == {}


@pytest.mark.parametrize("command", OBSERVED["answers"], ids=lambda text: text.split(" -")[0])
def test_an_old_snapshot_and_old_plugins_get_the_same_answers(command):
    result = invoke(*command.split(), "-o", "json")
    answer = {"exit": result.exit_code, "json": json.loads(result.stdout)}
    differences = changed(OBSERVED["answers"][command], answer)
    # An answer may name more of what it assumes.
    old_warnings, new_warnings = differences.pop("/json/warnings", ([], []))
    assert (differences, set(old_warnings) - set(new_warnings)) == ({}, set())


def test_a_script_on_the_python_api():
    assert runpy.run_path("script.py")["comparison"].rows()


def test_a_lab_folder_opens_and_its_runs_are_made_again():
    old, saved = read("lab/results.json"), list(Path("lab/runs-v1").iterdir())
    for path in saved:
        path.write_text(json.dumps(read(path) | {"measures": {"unplaced": -1}}))
    new = json.loads(invoke(*LAB.split(), "-o", "json").stdout)
    assert leaves(old).keys() <= leaves(new).keys()
    varying = ("/hardware/", "/versions/", "/decision_ms/")
    assert [path for path in changed(old, new) if not any(map(path.count, varying))] == []
    assert new["versions"]["tessera"] == __version__ != old["versions"]["tessera"]
    assert len(list(Path("lab/runs-v1").iterdir())) == 2 * len(saved)
    for name in ("runs.csv", "curves.csv"):
        headers = [(each / name).read_text().split()[0] for each in (SAMPLES / "lab", Path("lab"))]
        assert headers[0] == headers[1]


def test_the_benchmarks_results_keep_their_keys():
    assert invoke(*BENCH.split()).exit_code == 0
    assert leaves(read("bench-results.json")).keys() - leaves(read("bench/results.json")) == set()


def test_a_scheduling_policy_with_its_status_is_put_in_force():
    policy = convert(yaml.safe_load(Path("policy.yaml").read_text()), SchedulingPolicy)
    chosen, _ = choose(load_config(None, ["plugins.py"]), [policy], None)
    weights = {step.hook.name: step.weight for step in chosen.profile.scorers}
    assert weights == {"tight": 3, "NodeResourcesFit": 1}
    assert (chosen.revision.generation, chosen.profile.ties) == (2, "random")


async def test_metrics_keep_their_names_types_and_labels(api, start):
    api.create(node("a"), node("b"), pod("p"), pod("huge", cpu="99"))
    replica = await start(plugins=["plugins.py"])
    await eventually(lambda: replica.attempts("scheduled") and replica.attempts("unschedulable"))
    served = {
        each.name: " ".join([each.type, *sorted({key for s in each.samples for key in s.labels})])
        for each in text_string_to_metric_families(
            generate_latest(replica.metrics.registry).decode()
        )
    }
    assert changed(read("metrics.json"), served) == {}


async def test_retry_if_wakes_a_pod_and_a_stateful_plugin_annotates_it(api, start):
    noisy = pod("noisy", {"noisy": "yes"}, nodeName="a")
    api.create(node("a", {"topology.kubernetes.io/zone": "z"}), noisy, pod("p"))
    replica = await start(plugins=["plugins.py"])
    await eventually(lambda: replica.attempts("unschedulable"))
    api.delete(noisy)
    await eventually(lambda: api.read(pod("p"))["spec"].get("nodeName"))
    assert api.read(pod("p"))["metadata"]["annotations"] == {"example.com/readers": "0"}
