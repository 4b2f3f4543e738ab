"""etcd, kube-apiserver, and on request kube-controller-manager and kube-scheduler."""

import base64
import http.client
import json
import shutil
import ssl
import subprocess
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from scheduler.errors import ClusterError, InputError
from scheduler.sandbox.etcd import Etcd
from scheduler.sandbox.processes import Processes, free_ports, kill

_START_SECONDS = 90
# Not nodelifecycle: it would taint the nodes, which send no heartbeats.
_CONTROLLERS = (
    "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,"
    "garbagecollector,podgc,namespace,serviceaccount,disruption,persistentvolume-binder,"
    "pvc-protection,pv-protection,ephemeral-volume,clusterrole-aggregation,"
    "resourceclaim-controller,resourcequota,horizontalpodautoscaling"
)


class ControlPlane:
    """A context manager. Everything listens on 127.0.0.1 and lives in one scratch folder."""

    def __init__(self, binaries: Path, *api_server_flags: str) -> None:
        from scheduler.sandbox.certificates import Authority

        self.binaries, self._api_server_flags = binaries, api_server_flags
        self.processes = Processes()
        self.folder = self.processes.folder
        self.port, self.etcd_port, self._peer_port = free_ports(3)
        self.authority = Authority(self.folder)
        self.serving = self.authority.issue("server", "kube-apiserver")
        self.admin = self.authority.issue("admin", "admin", "system:masters")
        user = {
            "client-certificate-data": _data(self.admin[0]),
            "client-key-data": _data(self.admin[1]),
        }
        self.kubeconfig = self.write_kubeconfig("kubeconfig", user)
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        try:
            self._start_etcd()
            self.start_api_server()
        except BaseException:
            self.processes.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    def write_kubeconfig(self, name: str, user: Mapping[str, Any], port: int | None = None) -> Path:
        cluster = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority-data": _data(self.authority.certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path = self.folder / name
        path.write_text(json.dumps(config, indent=2))
        return path

    def start_api_server(self) -> None:
        certificate, key = self.serving
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.authority.certificate}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
            "--allow-privileged=true",
            *self._api_server_flags,
        )
        deadline = time.monotonic() + _START_SECONDS
        while not self._answers("/readyz") or not self._answers("/api/v1/namespaces/default"):
            self.check()
            if time.monotonic() > deadline:
                words = self.processes.log_tail("kube-apiserver")
                raise ClusterError(f"kube-apiserver was not ready in {_START_SECONDS} s: {words}")
            time.sleep(0.05)

    def start_afresh(self) -> None:
        """Restarts with an empty etcd and a new API server, at the same addresses."""
        self.stop("kube-apiserver")
        self.stop("etcd")
        shutil.rmtree(self.folder / "etcd")
        self._start_etcd()
        self.start_api_server()

    def start_controllers(self) -> None:
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--controllers={_CONTROLLERS}",
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            "--pvclaimbinder-sync-period=2s",
        )

    def start_kube_scheduler(
        self, config: Mapping[str, Any], *flags: str
    ) -> subprocess.Popen[bytes]:
        """Starts it without leader election, and without a port unless `flags` open one."""
        connection = {**config.get("clientConnection", {}), "kubeconfig": str(self.kubeconfig)}
        path = self.folder / "kube-scheduler.json"
        complete = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            **config,
            "clientConnection": connection,
            "leaderElection": {"leaderElect": False},
        }
        path.write_text(json.dumps(complete))
        return self._start(
            "kube-scheduler",
            f"--config={path}",
            "--bind-address=127.0.0.1",
            "--secure-port=0",
            *flags,
        )

    def stop(self, program: str) -> None:
        kill(self._running.pop(program))

    def erase(self, *prefixes: str) -> None:
        """Deletes objects straight from etcd by key prefix, far faster than the API server does."""
        for prefix in prefixes:
            Etcd(self.etcd_port).erase(prefix)

    def check(self) -> None:
        """Raises if a program has ended by itself."""
        for program, process in self._running.items():
            if process.poll() is not None:
                raise ClusterError(f"{program} stopped: {self.processes.log_tail(program)}")

    def tls(self) -> ssl.SSLContext:
        """Trusts the sandbox's servers and identifies as its administrator."""
        context = ssl.create_default_context(cafile=self.authority.certificate)
        context.load_cert_chain(*self.admin)
        return context

    def _start_etcd(self) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self._peer_port))
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--quota-backend-bytes=8589934592",
            "--unsafe-no-fsync",
        )

    def _start(self, program: str, *flags: str) -> subprocess.Popen[bytes]:
        try:
            self._running[program] = self.processes.start(
                program, [self.binaries / program, *flags]
            )
        except OSError as error:
            raise InputError(f"{self.binaries / program}: {error.strerror}") from None
        return self._running[program]

    def _answers(self, path: str) -> bool:
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=5, context=self.tls()
        )
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", path)
            return connection.getresponse().status == 200
        return False


def _data(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()
