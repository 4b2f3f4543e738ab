"""A workload's feature gates as kube-scheduler's flags. The binary says which ones it takes."""

import re
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from scheduler.errors import InputError

# These change how kube-scheduler goes about its work, but not where a pod may go.
_OWN_PREFIX = "Scheduler"
_QUEUEING_HINTS = "SchedulerQueueingHints"


def gate_flags(gates: Mapping[str, bool], program: Path) -> tuple[str, ...]:
    """Refuses a value that kube-scheduler does, or that would give it other rules than Tessera."""
    if not gates:
        return ()
    values = {name: str(value).lower() for name, value in gates.items()}
    flags: tuple[str, ...] = (f"--feature-gates={','.join(map('='.join, values.items()))}",)
    if gates.get(_QUEUEING_HINTS) is False and _ask(program, *flags, "--version").returncode:
        flags += ("--emulated-version=1.33",)  # as upstream does, since 1.34 locks that gate
    if (answer := _ask(program, *flags, "--version")).returncode:
        why = re.sub(r'(?s).*err="(.*)"', r"\1", answer.stderr.strip())
        raise InputError(f"featureGates: kube-scheduler refuses them: {why}")
    for name, value in values.items():
        if not name.startswith(_OWN_PREFIX) and value != (usual := _default(name, program)):
            raise InputError(f"featureGates.{name}: only its default, {usual}, is supported")
    return flags


def _default(gate: str, program: Path) -> str:
    """The help lists alpha and beta gates. The stable ones are on."""
    listed = re.search(rf"\b{gate}=true\|false \(.*default=(\w+)", _ask(program, "--help").stdout)
    return listed[1] if listed else "true"


@cache
def _ask(program: Path, *flags: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run([program, *flags], capture_output=True, text=True, check=False)
    except OSError as error:
        raise InputError(f"{program}: {error.strerror}") from None
