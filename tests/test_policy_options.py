"""`--policy` and `--ties` mean the same in the lab, in the questions and to `run`."""

import ast
import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import scheduler
from scheduler import GpuCards, InputError, scorer
from scheduler.cli.policy import PolicyOptions
from scheduler.lab import compare
from scheduler.loader.configuration import load_config
from scheduler.loader.policy import GPU_POLICIES
from scheduler.testing import make_node, make_pod, run_plugin
from tests.support.asking import ask, run, running, saved, workload
from tests.support.files import invoke
from tests.support.generate import REQUIRED
from tests.support.objects import configuration, node, pod
from tests.support.traces import as_objects, write_trace

POLICIES = Path(scheduler.__file__).parent / "policies"
FILE_OF = {name: name.replace("-", "_") + ".py" for name in GPU_POLICIES} | {
    "random": "at_random.py"
}
TIGHT_PACK = Path(__file__).parents[1] / "examples" / "tight_pack.py"
EQUAL_NODES = [node(name) for name in ("n2", "n10", "n1", "n3", "n4", "n5")]


def flat(name, ties=None):
    return scorer(name=name, ties=ties)(lambda pod, nodes: 0)


def lab(policies, **options):
    quiet = {"seeds": 1, "jobs": 1, "progress": False, "placements": True}
    return compare(policies, **quiet | options)


def described(config):
    (profile,) = config.profiles.values()
    return {step.hook.name: step.weight for step in profile.scorers}, profile.ties


def test_ties_come_from_the_flag_then_the_scorers_then_the_default():
    first, plain = flat("a", "first"), flat("b")
    assert described(load_config(None, [plain]))[1] == "random"
    assert described(load_config(None, [first, plain]))[1] == "first"
    assert described(load_config(None, [first], ties="random"))[1] == "random"
    off = configuration({"plugins": {"score": {"disabled": [{"name": "a"}]}}})
    assert described(load_config(off, [first]))[1] == "random"


def test_scorers_that_disagree_on_ties_are_refused_by_name():
    both = [flat("a", "first"), flat("b", "random")]
    with pytest.raises(InputError, match=r'a declares ties="first" and b declares .*--ties'):
        load_config(None, both)
    assert described(load_config(None, both, ties="first"))[1] == "first"


def test_a_scheduling_policy_has_the_ties_of_the_scorers_that_it_names():
    def ties(config, name):
        return config.rescored("tessera", [(name, 1, None)]).ties

    declared, chosen = (load_config(None, ["fgd"], ties=each) for each in (None, "first"))
    assert (ties(declared, "fgd"), ties(declared, "ImageLocality")) == ("first-by-seed", "random")
    assert ties(chosen, "fgd") == ties(chosen, "ImageLocality") == "first"


def test_what_each_kind_of_ties_does_with_the_seed(tmp_path):
    file = saved(tmp_path, *EQUAL_NODES, pod("p"), pod("q"))

    def nodes(ties):
        result = lab([flat("flat")], manifests=file, alone=True, ties=ties, seeds=5)
        return [tuple(result.placements("flat", seed).values()) for seed in range(5)]

    assert nodes("first") == [("n1", "n1")] * 5
    by_seed = nodes("first-by-seed")
    assert by_seed[0] == ("n1", "n1")
    assert len(set(by_seed)) > 1
    assert all(p == q for p, q in by_seed)
    assert any(p != q for p, q in nodes("random"))


@pytest.mark.slow
def test_ties_are_part_of_a_saved_runs_key(tmp_path):
    for ties in ("first", "random", None):
        lab(["default"], size=3, ties=ties, out=tmp_path)
    assert len(list((tmp_path / "runs-v1").iterdir())) == 2


@pytest.mark.parametrize("name", GPU_POLICIES)
@pytest.mark.slow
def test_a_copy_of_a_ready_policy_is_that_policy(tmp_path, name):
    copy = shutil.copy(POLICIES / FILE_OF[name], tmp_path / "mine.py")
    result = lab([name, copy], **write_trace(tmp_path), seeds=2)
    for seed in range(2):
        assert result.placements("mine", seed) == result.placements(name, seed)
    for each in (name, str(copy)):
        assert described(PolicyOptions(each).load()) == ({name: 1}, "first-by-seed")


@pytest.mark.parametrize("file", sorted(POLICIES.glob("*.py")), ids=lambda file: file.name)
def test_ready_policies_need_nothing_that_a_user_lacks(file):
    """import-linter sees modules, but not which names are taken from `scheduler`."""
    for statement in ast.walk(ast.parse(file.read_text())):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            names = {each.name for each in statement.names}
            modules = [statement.module] if isinstance(statement, ast.ImportFrom) else names
            roots = {each.partition(".")[0] for each in modules}
            allowed = roots <= {*sys.stdlib_module_names, "numpy", "msgspec"}
            assert allowed or (modules == ["scheduler"] and names <= set(scheduler.__all__))


def requiring(*terms):
    def rule(text):
        operator, *values = text.split()
        return {"key": GpuCards.MODEL_LABEL, "operator": operator, "values": values}

    listed = [{"matchExpressions": list(map(rule, term))} for term in terms]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": listed}}}}


@pytest.mark.parametrize(
    ("spec", "models"),
    [
        ({}, ()),
        ({"nodeSelector": {"disk": "ssd"}}, ()),
        ({"nodeSelector": {GpuCards.MODEL_LABEL: "T4"}}, ("T4",)),
        (requiring(["In V100 T4"], ["In A10"]), ("A10", "T4", "V100")),
        (requiring(["In V100 T4 A10", "In T4 A10", "NotIn A10"]), ("T4",)),
        (requiring(["In T4"], ["Exists"]), ()),
    ],
)
def test_the_gpu_models_that_a_pod_allows(spec, models):
    seen = []
    look = scorer(name="look")(lambda pod, nodes: seen.append(GpuCards.models(pod)))
    subject = make_pod()
    subject["spec"] |= spec
    run_plugin(look, subject, [make_node("a"), make_node("b")])
    assert seen == [models]


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        ("fgd", {}),
        ("low-waste", {}),
        ("most-allocated", {"ties": "first"}),
        (TIGHT_PACK, {"ties": "first"}),
        (TIGHT_PACK, {"ties": "first", "alone": False, "plugins": ["gpu-packing"]}),
        (TIGHT_PACK, {"ties": "first", "grid": {"cpu_share": [0.1]}}),
        ("best-fit", {"config": configuration({"pluginConfig": []}, podMaxBackoffSeconds=2)}),
    ],
)
@pytest.mark.slow
def test_the_command_in_the_results_places_a_trace_as_the_lab_did(tmp_path, policy, options):
    files = write_trace(tmp_path)
    result = lab([policy], **files, arrive=100, out=tmp_path / "a b", **options)
    ((name, definition),) = result.to_dict()["definitions"].items()
    assert definition["command"] in str(result)
    placements, flags = result.placements(name), shlex.split(definition["command"])[2:]
    nodes, pods = as_objects(files, placements)
    answer = json.loads(run([*nodes, *pods], "simulate", *flags, "-o", "json").stdout)
    assert list(answer["placed"].values()) == list(placements.values())


def test_the_results_say_what_each_policy_is(tmp_path):
    result = lab(["fgd", "default", TIGHT_PACK, flat("local")], **write_trace(tmp_path), arrive=20)
    definitions = result.to_dict()["definitions"]
    assert {name: (each["ties"], each["command"]) for name, each in definitions.items()} == {
        "fgd": ("first-by-seed", "tessera run --policy fgd"),
        "default": ("random", "tessera run --policy default"),
        "tight_pack": ("random", f"tessera run --policy {shlex.quote(str(TIGHT_PACK))} --alone"),
        "local": ("random", None),
    }
    assert definitions["fgd"]["scorers"] == {"fgd": 1}
    assert definitions["fgd"]["plugins"] == ["gpu-cards", "fgd"]
    assert "break ties differently" in str(result)


def test_most_allocated_packs_any_resource_that_a_pod_requests(tmp_path):
    def with_widgets(item, count):
        item["spec"]["containers"][0]["resources"]["limits"] = {"example.com/widget": str(count)}
        return item

    nodes = [node("busy-cpu"), node("busy-widgets")]
    for each in nodes:
        each["status"]["allocatable"]["example.com/widget"] = "4"
    bound = [
        running("x", "busy-cpu", cpu="1", memory="2Gi"),
        with_widgets(running("y", "busy-widgets"), 3),
    ]
    objects = [*nodes, *bound, with_widgets(pod("p"), 1), pod("q")]
    expected = {"default/p": "busy-widgets", "default/q": "busy-cpu"}
    assert ask(objects, "simulate", "--policy", "most-allocated")["placed"] == expected
    result = lab(["most-allocated"], manifests=saved(tmp_path, *objects))
    assert result.placements("most-allocated") == expected


def test_every_question_takes_a_policy_and_ties(tmp_path):
    objects = [
        *EQUAL_NODES,
        running("r", "n4", cpu="500m", memory="1Gi"),
        running("s", "n5"),
        pod("p"),
    ]
    packing = ("--policy", "most-allocated")
    assert ask(objects, "explain", "p", *packing)["node"] == "n4"
    assert ask(objects, "explain", "p", "--ties", "first")["node"] == "n1"
    drained = ask(objects, "drain-check", "n5", *packing)
    assert drained["nodes"]["n5"]["moves"] == {"default/s": "n4"}
    wanted = saved(tmp_path, workload("w", cpu="3"))
    assert ask(objects, "capacity", "--workload", wanted, "--policy", "fgd")["fits"] == 6


def test_a_plugin_file_is_executed_once_and_the_profile_takes_the_schedulers_name(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(TIGHT_PACK.read_text() + "print('loaded')\n")
    config = PolicyOptions(str(tmp_path / "mine.py"), alone=True).load("other")
    assert (list(config.profiles), described(config)) == (["other"], ({"tight_pack": 1}, "random"))
    assert capsys.readouterr().out == "loaded\n"


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"policy": "fgd", "alone": False}, "--added has no effect on policy fgd"),
        ({"policy": "default", "alone": True}, "policy default is no plugin"),
        ({"policy": "gpu-cards", "alone": True}, "has no scorer, so the built-in ones stay"),
        ({"policy": "c.json", "config": Path("c.json")}, "--config has no effect"),
    ],
)
def test_an_option_without_effect_is_pointed_out(tmp_path, monkeypatch, caplog, options, warning):
    monkeypatch.chdir(tmp_path)
    Path("c.json").write_text(json.dumps(configuration({})))
    PolicyOptions(**options).load()
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--alone"], "--alone needs --policy"),
        (["--policy", "fdg"], "no policy fdg; did you mean fgd"),
        (["--policy", "absent.yaml"], "absent.yaml: No such file"),
        (["--policy", TIGHT_PACK.with_name("two-profiles.yaml")], "a policy has one profile"),
    ],
)
def test_run_refuses_a_wrong_policy(arguments, message):
    with pytest.raises(InputError, match=message):
        invoke("run", *arguments)
