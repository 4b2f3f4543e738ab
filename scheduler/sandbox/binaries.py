"""Finds the control plane's programs, fetching them from conda-forge on first use."""

import asyncio
import logging
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from scheduler.errors import ClusterError, InputError

logger = logging.getLogger(__name__)

KUBERNETES_VERSION = "1.34.3"
FOLDER_VARIABLE = "TESSERA_BINARIES"

_NEEDED = ("etcd", "kube-apiserver", "kube-controller-manager")


class UnsupportedPlatformError(ClusterError):
    pass


def find_binaries(folder: Path | None = None, version: str = KUBERNETES_VERSION) -> Path:
    """The folder that holds the programs. A `version` such as 1.30 takes its latest patch."""
    if folder is None and os.environ.get(FOLDER_VARIABLE):
        folder = Path(os.environ[FOLDER_VARIABLE])
    if folder is None and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise UnsupportedPlatformError(
            f"conda-forge has no Kubernetes {version} control plane for "
            f"{sys.platform} on {platform.machine()}; name a folder of binaries with --binaries"
        )
    if not all(find_spec(module) for module in ("rattler", "trustme")):
        raise InputError("the sandbox needs an extra: install tessera-scheduler[sandbox]")
    if folder is None:
        packages = (f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd=3.4.16")
        return fetch_programs(f"kubernetes-{version}", packages)
    for candidate in (folder, folder / "bin"):
        if all(os.access(candidate / name, os.X_OK) for name in _NEEDED):
            return candidate.resolve()
    raise InputError(f"{folder}: must hold the programs {', '.join(_NEEDED)}")


def fetch_programs(name: str, packages: Sequence[str]) -> Path:
    """The folder that holds these packages' programs, in the cache under `name`."""
    import fcntl

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tessera"
    prefix = cache / name
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "complete").exists():
                shutil.rmtree(prefix, ignore_errors=True)
                logger.info("fetching %s into %s", name, prefix)
                asyncio.run(_install(packages, prefix, cache / "downloads"))
                shutil.rmtree(cache / "downloads", ignore_errors=True)
                (prefix / "complete").touch()
    except OSError as error:
        raise InputError(f"{cache}: {error.strerror}; set XDG_CACHE_HOME") from None
    return prefix / "bin"


async def _install(packages: Sequence[str], prefix: Path, downloads: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
        )
    except Exception as error:  # rattler's exceptions share no base class
        raise ClusterError(
            f"cannot fetch {prefix.name} from conda-forge: {str(error).splitlines()[0]}"
        ) from error
