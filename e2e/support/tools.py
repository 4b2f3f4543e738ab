"""Programs that check what we ship: from the PATH, or else fetched once from conda-forge."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.errors import ClusterError
from scheduler.sandbox.binaries import fetch_programs

_PACKAGES = {
    "actionlint": ("actionlint=1.7.12", "shellcheck"),
    "buildah": ("buildah=1.43.0", "netavark"),
    "helm3": ("kubernetes-helm=3.19.0",),
    "helm4": ("kubernetes-helm=4.2.0",),
}
_PACKAGES["shellcheck"] = _PACKAGES["actionlint"]


def tool(name, version=""):
    """One of a given major version is always fetched."""
    if not version and (found := shutil.which(name)):
        return Path(found)
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip(f"{name} is fetched only for Linux on x86-64")
    packages = _PACKAGES[f"{name}{version}"]
    try:
        return fetch_programs(packages[0].replace("=", "-"), packages) / name
    except ClusterError as error:
        pytest.fail(f"{name}: {error}", pytrace=False)


def run(*command, timeout=900, **options):
    """Its output, or a failure that shows it."""
    result = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        **options,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout
