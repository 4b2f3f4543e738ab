"""The manual shows what the commands print, and that is what it says they print."""

import json
import re
import shlex
from pathlib import Path
from textwrap import indent

import pytest

from tests.support.files import invoke

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "questions"
MANUAL = "".join((ROOT / "docs" / page).read_text() for page in ("affinity.md", "questions.md"))
FOLDERS = {"affinity": EXAMPLES, "questions": EXAMPLES, "gangs": ROOT, "devices": ROOT}
SESSIONS = [
    (*part.partition("\n")[::2], folder)
    for page, folder in FOLDERS.items()
    for block in re.findall("```console\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    for part in block.split("$ tessera ")[1:]
]


@pytest.fixture(autouse=True)
def in_the_examples(monkeypatch):
    monkeypatch.chdir(EXAMPLES)


def answer(command, *files):
    arguments = [each for name in ("nodes", *files) for each in ("-f", f"{name}.yaml")]
    return json.loads(invoke(*command.split(), *arguments, "-o", "json").stdout)


def drainable(*files):
    return {
        name: each["drainable"] for name, each in answer("drain-check", *files)["nodes"].items()
    }


@pytest.mark.parametrize(("command", "shown", "folder"), SESSIONS, ids=[e[0] for e in SESSIONS])
def test_output_is_as_shown(command, shown, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("COLUMNS", "100")
    assert invoke(*shlex.split(command)).stdout == shown


def test_excerpts_come_from_the_examples():
    excerpts = re.findall("```yml\n(.*?)```", MANUAL, re.S)
    examples = "".join(path.read_text() for path in EXAMPLES.iterdir())
    assert excerpts
    assert [each for each in excerpts if indent(each, " " * 6) not in examples] == []


def test_one_replica_per_node_holds_all_three_and_a_spare_frees_each():
    assert list(drainable("one-per-node").values()) == [False] * 3
    assert list(drainable("spare", "one-per-node").values()) == [True] * 4
    plan = answer("drain-check --plan", "spare", "one-per-node")["plan"]
    assert (len(plan["order"]), plan["nodes_left"], plan["floor"]["nodes"]) == (1, 3, 3)


def test_web_beside_cache_locks_both():
    for verdict in answer("drain-check", "web-beside-cache")["nodes"].values():
        assert [each["pod"][:-2] for each in verdict["blockers"]] == [
            "default/cache",
            "default/web",
        ]
    assert all(drainable("spare", "web-beside-cache").values())


def test_a_fourth_replica_in_three_zones_is_pending():
    outcome = answer("simulate", "spare", "four-in-three-zones")
    assert outcome["by_zone"] == {"zone-a": 1, "zone-b": 1, "zone-c": 1}
    assert (
        "4 node(s) didn't match pod anti-affinity rules" in outcome["pending"]["default/quorum-3"]
    )


def test_a_zonal_volume_pins_its_pod():
    assert [name for name, free in drainable("spare", "zonal-volume").items() if not free] == [
        "node-2"
    ]


def test_preferred_separation_shares_a_node_when_it_must():
    assert sorted(answer("simulate", "apart-if-possible")["by_node"].values()) == [1, 1, 2]
    assert sorted(answer("simulate", "spare", "apart-if-possible")["by_node"].values()) == [1] * 4
    assert all(drainable("apart-if-possible").values())
