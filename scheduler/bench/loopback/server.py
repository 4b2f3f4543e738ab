"""An API server that validates next to nothing and answers at once, over TLS on 127.0.0.1."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec

from scheduler.bench.loopback.http import Connection
from scheduler.bench.loopback.store import Collection
from scheduler.bench.progress import Progress
from scheduler.bench.workloads import Object
from scheduler.kube.client import path_of
from scheduler.kube.timestamps import now_in_seconds
from scheduler.model import kinds
from scheduler.sandbox.binaries import KUBERNETES_VERSION
from scheduler.sandbox.certificates import Authority

_decode = msgspec.json.decode
_SUCCESS = b'{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Success","code":201}'


class LoopbackServer:
    def __init__(self, objects: Iterable[Object]) -> None:
        self.progress = Progress()
        self.faults: list[str] = []
        """The writes that a real server would have refused, or that no workload calls for."""
        self._collections = {kind.name: Collection() for kind in kinds.REQUIRED}
        self._by_path = {path_of(kind): self._collections[kind.name] for kind in kinds.REQUIRED}
        self._pods = self._collections[kinds.POD.name]
        self._now = now_in_seconds()
        for item in objects:
            if item["kind"] in self._collections:
                self._collections[item["kind"]].load(item)

    @asynccontextmanager
    async def listening(self, folder: Path) -> AsyncIterator[Path]:
        """Serves while the block runs. Gives a kubeconfig, which it writes into `folder`."""
        authority = Authority(folder)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*authority.issue("server", "loopback"))
        server = await asyncio.get_running_loop().create_server(
            lambda: Connection(self._handle), "127.0.0.1", 0, ssl=tls
        )
        cluster = {
            "server": f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}",
            "certificate-authority": str(authority.certificate),
        }
        config = {
            "clusters": [{"name": "loopback", "cluster": cluster}],
            "contexts": [{"name": "loopback", "context": {"cluster": "loopback"}}],
            "current-context": "loopback",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        try:
            yield folder / "kubeconfig"
        finally:
            server.close()

    def churn(self, item: Object) -> None:
        """Deletes a pod, or replaces a node."""
        metadata = item["metadata"]
        if item["kind"] == kinds.POD.name:
            stored = self._pods.items[metadata["namespace"], metadata["name"]]
            self._pods.change("DELETED", _decode(stored))
        else:
            self._collections[item["kind"]].replace(item)

    def _handle(self, connection: Connection, method: str, target: str, body: bytes) -> None:
        path, _, query = target.partition("?")
        match method, path.split("/")[1:]:
            case "POST", ["api", "v1", "namespaces", namespace, "pods", name, "binding"]:
                connection.reply(*self._bind(namespace, name, _decode(body)))
            case "POST" | "PATCH", ["apis", "events.k8s.io", *_]:
                if (event := _decode(body)).get("reason") == "Scheduled":
                    self.progress.note_event(event["regarding"]["name"])
                connection.reply(201, body)
            case "PATCH", ["api", "v1", "namespaces", namespace, "pods", name, "status"]:
                pod = _decode(self._pods.items[namespace, name])
                pod["status"] |= {k: v for k, v in _decode(body)["status"].items() if v}
                self.progress.note_refusal(name)
                connection.reply(200, self._pods.change("MODIFIED", pod))
            case "GET", _ if path in self._by_path:
                self._read(connection, self._by_path[path], dict(parse_qsl(query)))
            case "GET", ["version"]:
                connection.reply(200, b'{"gitVersion":"v%b"}' % KUBERNETES_VERSION.encode())
            case "POST", [*_, "selfsubjectaccessreviews"]:
                connection.reply(201, b'{"status":{"allowed":true}}')
            case "GET", _:
                connection.reply(404, b"{}")
            case _:
                self.faults.append(f"the loopback server does not serve {method} {path}")
                connection.reply(405, b"{}")

    def _bind(self, namespace: str, name: str, binding: Object) -> tuple[int, bytes]:
        pod = _decode(self._pods.items[namespace, name])
        if "nodeName" in pod["spec"]:
            self.faults.append(f"{name}: was bound twice")
            return 409, b"{}"
        pod["spec"]["nodeName"] = binding["target"]["name"]
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": self._now}
        pod["status"]["conditions"] = [scheduled]
        self._pods.change("MODIFIED", pod)
        self.progress.note_binding(name, pod["spec"]["nodeName"])
        return 201, _SUCCESS

    def _read(self, connection: Connection, collection: Collection, query: dict[str, str]) -> None:
        if "watch" not in query:
            page = collection.page(int(query.get("continue", 0)), int(query.get("limit", 0)))
            connection.reply(200, page)
            return

        def end() -> None:
            collection.watchers.remove(connection.stream)
            connection.stream(b"")

        connection.start_stream()
        collection.watch(int(query["resourceVersion"]), connection.stream)
        asyncio.get_running_loop().call_later(int(query["timeoutSeconds"]), end)
