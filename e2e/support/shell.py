"""The manual's commands, run as a user would on one cluster."""

import os
import re

from e2e.support.manifests import MANIFESTS
from e2e.support.tools import run, tool

ROOT = MANIFESTS.parent


def block(page, containing, language="sh"):
    """The last code block of the page that has these words."""
    blocks = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return [each for each in blocks if containing in each][-1]


class Shell:
    def __init__(self, plane, folder, helm=4):
        self.folder = folder
        for name in ("manifests", "examples"):
            (folder / name).symlink_to(ROOT / name)
        programs = tool("helm", helm).parent, plane.binaries, os.defpath
        self._environment = {
            "HOME": str(folder),
            "KUBECONFIG": str(plane.kubeconfig),
            "PATH": os.pathsep.join(map(str, programs)),
        }

    def __call__(self, script):
        return run("sh", "-ec", script, cwd=self.folder, env=self._environment, timeout=120)
