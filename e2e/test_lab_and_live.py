"""What runs in the lab runs unchanged on a real control plane."""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.support.api import PODS, eventually
from scheduler.lab import compare
from scheduler.policies.gpu_cards import CARDS, GPU, NO_CARD
from tests.support.generate import ZONE
from tests.support.objects import apart_from, node, pod

ROOT = Path(__file__).parents[1]
TIGHT_PACK = ROOT / "examples" / "tight_pack.py"


def trained(folder):
    script, file = ROOT / "examples" / "lab" / "train.py", folder / "learned.py"
    subprocess.run([sys.executable, script, file], check=True, capture_output=True)
    return file


@pytest.mark.parametrize("make_plugin", [lambda _: TIGHT_PACK, trained], ids=["written", "trained"])
def test_a_plugin_file_gives_the_same_placements(api, start, tmp_path, make_plugin):
    plugin = make_plugin(tmp_path)
    chance = random.Random(0)
    nodes = [node(f"n{i}", {ZONE: f"z{i % 3}"}, cpu=chance.choice("48")) for i in range(9)]
    pods = [
        pod(
            f"p{i:02}",
            {"app": f"app{i % 8}"},
            cpu=f"{chance.randint(1, 9)}00m",
            memory=f"{chance.randint(1, 9)}00Mi",
            affinity=apart_from(f"app{i % 8}") if i % 8 < 3 else {},
        )
        for i in range(48)
    ]
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": nodes + pods}))
    lab = compare(
        ["default", plugin],
        manifests=tmp_path / "cluster.json",
        seeds=2,
        jobs=1,
        placements=True,
    )
    api.create(*nodes, *pods)
    start("--plugin", plugin, "--seed", "1")
    eventually(lambda: all("nodeName" in each["spec"] for each in api.items(PODS)))
    live = {f"default/{p['metadata']['name']}": p["spec"]["nodeName"] for p in api.items(PODS)}
    assert live == lab.placements(plugin.stem, 1) != lab.placements("default", 1)


def sharing(name, milli):
    made = pod(name)
    made["spec"]["containers"][0]["resources"] = {"limits": {GPU: str(milli)}}
    return made


def test_cards_are_recorded_and_a_new_scheduler_rebuilds_them(api, start):
    def card_of(each):
        api.create(each)
        api.wait_bound(each)
        return api.read(each)["metadata"]["annotations"][CARDS]

    two_cards = node("a")
    two_cards["status"]["allocatable"][GPU] = "2000"
    api.create(two_cards)
    first = start("--plugin", "gpu-cards")
    assert [card_of(sharing(*each)) for each in (("x", 700), ("y", 400), ("z", 250))] == list("010")
    api.delete(sharing("x", 700))
    first.kill()
    # Counted without the annotations, y and z would share a card and leave the other free.
    start("--plugin", "fgd")
    api.create(sharing("whole", 1000))
    api.wait_pending(sharing("whole", 1000), NO_CARD)
    assert card_of(sharing("most", 750)) == "0"


def test_a_failing_reserve_is_counted_and_logged(api, start, tmp_path):
    (tmp_path / "touchy.py").write_text(
        "from scheduler import Stateful\n"
        "class Touchy(Stateful):\n"
        "    def reserve(self, pod, node): pod.labels['missing']\n"
    )
    api.create(node("a"), pod("p"))
    tessera = start("--plugin", tmp_path / "touchy.py")
    assert api.wait_bound(pod("p")) == "a"
    assert tessera.metric("tessera_plugin_errors_total", plugin="Touchy") >= 1
    assert "touchy.py:3: KeyError" in tessera.log


def test_the_tutorial_runs_as_written(binaries, tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text().partition("### With kind")[0]
    *offline, sandbox_command, live = re.findall("```sh\n(.*?)```", page, re.S)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    place = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "KUBECACHEDIR": str(tmp_path)}}

    def shell(script):
        done = subprocess.run(
            ["bash", "-ec", f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}"],
            capture_output=True, text=True, timeout=180, **place,
        )  # fmt: skip
        assert done.returncode == 0, done.stderr
        return done.stdout

    table = shell("".join(offline))
    for cell in re.findall(r"[+-]?\d+\.\d+ ± \d+\.\d+(?: \*)?", page):
        assert cell in table
    with subprocess.Popen(
        sandbox_command.split(), stderr=subprocess.PIPE, text=True, **place
    ) as sandbox:
        try:
            export = next(line for line in sandbox.stderr if "export " in line)
            nodes = re.findall(r"^web-\S+ +(node-\d)$", shell(export + live), re.M)
        finally:
            sandbox.terminate()
    assert (len(nodes), len(set(nodes))) == (6, 1)
