"""The manual's code blocks run as they stand."""

import re
from pathlib import Path

import pytest

from scheduler.loader.configuration import load_config

ROOT = Path(__file__).parents[1]


def blocks(language):
    pages = sorted((ROOT / "docs").glob("*.md"))
    return [
        code
        for page in pages
        for code in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


# test_policy.py, test_extender.py, e2e/test_manifests.py and e2e/test_chart.py check the others.
CONFIGURATIONS = [
    text
    for text in blocks("yaml")
    if not re.search("SchedulingPolicy|extenders:|kustomize|^image:", text)
]


@pytest.mark.parametrize("text", CONFIGURATIONS, ids=lambda text: text.split()[-1])
def test_configurations_load_without_a_warning(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    assert (
        load_config(tmp_path / "config.yaml", [ROOT / "examples" / "tight_pack.py"]).warnings == ()
    )


@pytest.mark.slow
def test_python_runs_and_the_examples_are_their_files():
    for code in blocks("python"):
        exec(code, {})
    for name in ("tight_pack", "shortest_job_first", "fair_share", "evict_youngest", "pack_gpus"):
        assert (ROOT / "examples" / f"{name}.py").read_text() in blocks("python")
