"""The machine and the versions that results were measured with."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from scheduler import __version__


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
    with suppress(psutil.NoSuchProcess):
        times = psutil.Process(pid).cpu_times()
        return times.user + times.system
    return None


def _proc_field(file: str, name: str) -> str | None:
    with suppress(OSError):
        if match := re.search(rf"^{name}\s*:\s*(.*)", Path("/proc", file).read_text(), re.M):
            return match[1]
    return None
