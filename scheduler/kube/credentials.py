"""Finds the cluster and user that kubectl would use: in a kubeconfig, or else the pod's own.

The `kubernetes` package loads the pod's ServiceAccount. Its reading of kubeconfig files differs
from kubectl's, and its client is too slow to use.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scheduler.errors import ClusterError, InputError
from scheduler.kube.kubeconfig import choose
from scheduler.kube.kubeconfig_schema import Cluster, Context, User
from scheduler.kube.target import Origin, Target, server_url

_SERVICE_ACCOUNT = "the pod's service account"


@dataclass(frozen=True)
class CredentialSource:
    """Tries `--kubeconfig`, `KUBECONFIG` and `~/.kube/config`, then the pod's ServiceAccount."""

    kubeconfig: Path | None = None
    context: str | None = None

    def load(self) -> Target:
        """The chosen cluster and user. The first call chooses, and later ones give the same."""
        return self._target

    def namespace(self) -> str | None:
        return self.load().context.namespace or _pod_namespace()

    @cached_property
    def _target(self) -> Target:
        files = self._files()
        if files and (target := choose(files, self.context)):
            return target
        if _in_a_pod() and not self.context:
            return _service_account()
        if files:
            where = os.pathsep.join(map(str, files))
            raise InputError(f"{where}: current-context is not set: set it, or pass --context")
        if listed := os.environ.get("KUBECONFIG"):
            raise InputError(f"{listed}: no such kubeconfig file, though KUBECONFIG names it")
        raise ClusterError("no cluster is configured: pass --kubeconfig or set KUBECONFIG")

    def _files(self) -> list[Path]:
        if self.kubeconfig is not None:
            if _is_missing(self.kubeconfig):
                raise InputError(f"{self.kubeconfig}: no such kubeconfig file")
            return [self.kubeconfig]
        if listed := os.environ.get("KUBECONFIG"):
            paths = map(Path, filter(None, listed.split(os.pathsep)))
            return [path for path in paths if not _is_missing(path)]
        # Unlike Path's, these functions cope with a user who has no readable home.
        default = os.path.expanduser("~/.kube/config")  # noqa: PTH111
        return [Path(default)] if os.path.isfile(default) else []  # noqa: PTH113


def _is_missing(path: Path) -> bool:
    """False for a file that is merely unreadable: skipping it might select another cluster."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _in_a_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def _service_account() -> Target:
    from kubernetes import client, config

    settings = client.Configuration()
    try:
        config.load_incluster_config(settings)
    except (config.ConfigException, OSError) as error:
        raise InputError(f"{_SERVICE_ACCOUNT}: {error}") from None
    return Target(
        "in-cluster",
        Context(cluster="in-cluster", user="service-account"),
        Cluster(server=server_url(settings.host), certificate_authority=settings.ssl_ca_cert),
        User(token_file=str(_token_file())),
        Origin((), _SERVICE_ACCOUNT, _SERVICE_ACCOUNT),
    )


def _pod_namespace() -> str | None:
    if not _in_a_pod() or not _token_file().is_file():
        return None
    file = _token_file().with_name("namespace")
    return os.environ.get("POD_NAMESPACE") or (file.read_text().strip() if file.exists() else None)


def _token_file() -> Path:
    from kubernetes.config.incluster_config import SERVICE_TOKEN_FILENAME

    return Path(SERVICE_TOKEN_FILENAME)
