"""The machine and the versions that results were measured with."""

import os
import platform
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from scheduler import __version__

_BUSY_SHARE = 0.15
_SHORTEST_LOAD_SECONDS = 0.3


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> dict[str, str | int | None]:
    return {
        "cpu": _proc_field("cpuinfo", "model name") or platform.machine(),
        "cores": cores(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.system(),
    }


def versions() -> dict[str, str]:
    return {
        "tessera": __version__,
        "python": platform.python_version(),
        "numpy": version("numpy"),
    }


def peak_memory(pid: int) -> int | None:
    """The most that the process has had resident, in bytes. None except on Linux.

    psutil has no such figure there, and `ru_maxrss` starts from the parent process's peak.
    """
    size = _proc_field(f"{pid}/status", "VmHWM")
    return int(size.split()[0]) * 1024 if size else None


def cpu_seconds(pid: int) -> float | None:
    """The CPU time of all the process's threads. None if it has ended."""
    with suppress(OSError, psutil.NoSuchProcess):
        if sys.platform == "linux":
            # psutil counts in ticks of 10 ms, which is a dozen pods. This is clock_getcpuclockid.
            return time.clock_gettime(~pid << 3 | 2)
        return sum(psutil.Process(pid).cpu_times()[:2])
    return None


class OtherLoad:
    """Measures the CPU that is used outside this process and its descendants, from now on."""

    def __init__(self) -> None:
        self._since, self._before = time.monotonic(), _cpu_seconds_of_others()

    def share(self) -> float | None:
        """Their share of all the cores. None if too little time has passed to tell."""
        seconds = time.monotonic() - self._since
        if seconds < _SHORTEST_LOAD_SECONDS:
            return None
        used = _cpu_seconds_of_others() - self._before
        return min(max(used / seconds / (os.cpu_count() or 1), 0), 1)


def busy_warnings(shares: Iterable[float | None]) -> list[str]:
    """A warning if other programs disturbed any of the runs that have these shares of load."""
    known = [share for share in shares if share is not None]
    if not (busy := [share for share in known if share > _BUSY_SHARE]):
        return []
    return [
        f"The machine was too busy to trust these times: other programs used up to {max(busy):.0%} "
        f"of its CPU, and over {_BUSY_SHARE:.0%} in {len(busy)} of {len(known)} runs."
    ]


def _cpu_seconds_of_others() -> float:
    machine, own = psutil.cpu_times(), psutil.Process()
    # Interrupts are left out, since the loopback traffic that causes them is ours.
    seconds: float = sum(getattr(machine, each, 0) for each in ("user", "nice", "system", "steal"))
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds -= sum(process.cpu_times()[:4])  # with the children that it has reaped
    return seconds


def _proc_field(file: str, name: str) -> str | None:
    with suppress(OSError):
        if match := re.search(rf"^{name}\s*:\s*(.*)", Path("/proc", file).read_text(), re.M):
            return match[1]
    return None
