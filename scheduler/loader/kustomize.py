"""Renders a Kustomize folder with the user's own program."""

import logging
import shutil
import subprocess
from pathlib import Path

from scheduler.errors import InputError

logger = logging.getLogger(__name__)

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PROGRAMS = {"kustomize": "build", "kubectl": "kustomize"}


def render(folder: str) -> bytes:
    program = next(filter(shutil.which, _PROGRAMS), None)
    if program is None:
        raise InputError(f"-k {folder}: needs kustomize or kubectl on the PATH")
    command = [program, _PROGRAMS[program], "--", folder]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"-k {folder}: cannot run {program}: {error.strerror}") from None
    complaints = " ".join(result.stderr.decode(errors="replace").split())
    if result.returncode:
        raise InputError(f"-k {folder}: {program} failed: {complaints or result.returncode}")
    if complaints:
        logger.warning("-k %s: %s", folder, complaints)
    return result.stdout


def refuse_unrendered(folder: Path) -> None:
    """The files of a Kustomize or Helm source are not what would be applied."""
    if any((folder / name).is_file() for name in KUSTOMIZATION_FILES):
        raise InputError(
            f"{folder}: is a Kustomize folder, which must be rendered. Use -k {folder}, or pipe "
            "`kubectl kustomize` into -f -"
        )
    if (folder / "Chart.yaml").is_file():
        raise InputError(
            f"{folder}: is a Helm chart, which must be rendered. Pipe `helm template {folder}` "
            "into -f -"
        )
