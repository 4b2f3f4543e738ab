"""A scripted Kubernetes API server on loopback, which runs on the test's own event loop.

A test writes and reads objects directly, looks at the requests that came, and puts faults in their
way. Requests are named as in RBAC: ("watch", "nodes"), ("create", "pods/binding"). No controller
or kubelet runs, and nothing is defaulted. e2e/test_scripted_server.py compares its replies with
the real server's.
"""

import asyncio
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from aiohttp import web

from scheduler.model.kinds import KINDS
from tests.support.api_storage import Key, StatusError, Storage, at_version

ALWAYS = math.inf
RESOURCES = {kind.name: kind.resource for kind in KINDS} | {"Lease": "leases", "Event": "events"}

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<resource>[^/]+)(?:/(?P<name>[^/]+))?(?P<subresource>/[^/]+)?"
)
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_END, _CUT = object(), object()


class Request:
    def __init__(self, server, http, body):
        self.server, self.http, self.query = server, http, dict(http.query)
        self.body = json.loads(body) if body else {}
        self.status = None
        """The reply's, once there is one."""
        match = _PATH.fullmatch(http.path)
        parts = defaultdict(str, match.groupdict("") if match else {"resource": http.path})
        self.resource = parts["resource"] + parts["subresource"]
        self.name = parts["name"] or self.body.get("metadata", {}).get("name", "")
        self.key = Key(parts["resource"], parts["namespace"], self.name)
        self.verb = _VERBS[http.method]
        if match and self.verb == "get" and not self.name:
            self.verb = "watch" if "watch" in self.query else "list"

    def __repr__(self):
        return f"<{self.verb} {self.resource} {self.name}: {self.status}>"

    def is_a(self, verb, resource, name):
        return (verb, resource) == (self.verb, self.resource) and name in (None, self.name)

    def selects(self, key, item):
        """Selectors may use only `=` and `!=`."""
        if (
            not item
            or key.resource != self.resource
            or self.key.namespace not in ("", key.namespace)
        ):
            return False

        def label(name):
            return item["metadata"].get("labels", {}).get(name)

        def field(path):
            return reduce(lambda part, step: (part or {}).get(step), path.split("."), item) or ""

        for parameter, read in (("labelSelector", label), ("fieldSelector", field)):
            for requirement in filter(None, self.query.get(parameter, "").split(",")):
                name, operator, value = re.split("(!?=)", requirement)
                if (read(name) == value) != (operator == "="):
                    return False
        return True

    def apply(self):
        """Carries the request out and returns the reply's body. It works after a hang-up too."""
        return self.server.apply(self)


@dataclass
class Interception:
    pattern: tuple
    fault: Callable
    left: float

    def end(self):
        self.left = 0


class ApiServer:
    def __init__(self):
        self.version = "v1.34.3"
        self.page_size = None
        """If set, it caps every list's `limit`."""
        self.forbidden = set()
        """Verbs and resources, for access reviews and requests alike."""
        self.log = []
        self.storage = Storage(self._announce)
        self._interceptions, self._snapshots, self._crashes = [], [], []
        self._watches = {}
        self._withheld = {}

    async def __aenter__(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        if self._crashes:
            raise self._crashes[0]

    # Objects. An argument needs only its kind, namespace and name.

    def create(self, *items):
        return [self.storage.create(key_of(item), item) for item in items][-1]

    def read(self, item):
        return self.storage.get(key_of(item)) if key_of(item) in self.storage.objects else None

    def items(self, resource):
        keys = sorted(key for key in self.storage.objects if key.resource == resource)
        return list(map(self.storage.get, keys))

    def patch(self, item, patch):
        return self.storage.patch(key_of(item), patch)

    def delete(self, item, grace=0):
        self.storage.delete(key_of(item), {"gracePeriodSeconds": grace})

    def bind(self, pod, node):
        self.storage.bind(key_of(pod), {"metadata": {}, "target": {"name": node}})

    def node_of(self, pod):
        return self.read(pod)["spec"].get("nodeName")

    def condition(self, pod, name="PodScheduled"):
        conditions = self.read(pod)["status"].get("conditions", ())
        return next((each for each in conditions if each["type"] == name), {})

    def events(self, pod, reason):
        return [
            each
            for each in self.items("events")
            if (each["regarding"]["name"], each["reason"]) == (pod["metadata"]["name"], reason)
        ]

    # Requests and faults.

    def requests(self, verb, resource, name=None):
        return [each for each in self.log if each.is_a(verb, resource, name)]

    def intercept(self, verb, resource, fault, *, name=None, times=1):
        """Awaits `fault(request)`. If that gives no reply, the request goes on as usual."""
        self._interceptions.append(Interception((verb, resource, name), fault, times))
        return self._interceptions[-1]

    def compact(self):
        """Every version so far expires, and so do continue tokens."""
        self.storage.version += 1
        self.storage.oldest_version = self.storage.version

    def watching(self, resource):
        return [queue for request, queue in self._watches.items() if request.resource == resource]

    def send(self, resource, data):
        """Raw bytes, to the open watches."""
        for queue in self.watching(resource):
            queue.put_nowait(data)

    def bookmark(self, resource):
        item = at_version({}, self.storage.version) | {"spec": {"containers": None}}
        self.send(resource, _line("BOOKMARK", item))

    def end_watches(self, resource):
        """Cleanly, as at their timeout."""
        self.send(resource, _END)

    def cut_watches(self, resource):
        self.send(resource, _CUT)

    def pause_watches(self, resource):
        """They stay open, and lag until `resume_watches`."""
        self._withheld[resource] = []

    def resume_watches(self, resource):
        for change in self._withheld.pop(resource):
            self._announce(change)

    # Serving.

    def apply(self, request):
        storage, key, body = self.storage, request.key, request.body
        match request.verb, request.resource:
            case "get", "/version":
                return {"gitVersion": self.version}
            case "create", "selfsubjectaccessreviews":
                asked = body["spec"]["resourceAttributes"]
                resource = f"{asked['resource']}/{asked.get('subresource', '')}".rstrip("/")
                return {"status": {"allowed": (asked["verb"], resource) not in self.forbidden}}
            case "create", "pods/binding":
                return storage.bind(key, body)
            case "patch", "pods/status":
                return self._patch(request, {**body, "spec": {}})
            case _, resource if resource not in RESOURCES.values():
                raise StatusError(404, "the server could not find the requested resource")
            case "list", _:
                return self._list(request)
            case "get", _:
                return storage.get(key)
            case "create", _:
                return storage.create(key, body)
            case "update", _:
                return storage.replace(key, body)
            case "patch", _:
                return self._patch(request, {name: body[name] for name in body.keys() - {"status"}})
            case "delete", _:
                return storage.delete(key, body)

    async def _handle(self, http):
        request = Request(self, http, await http.read())
        self.log.append(request)
        try:
            reply = await self._reply_to(request)
        except StatusError as error:
            reply = web.json_response(error.status, status=error.code)
        except Exception as crash:  # or it would pass for a scripted 500
            self._crashes.append(crash)
            raise
        request.status = reply.status
        return reply

    async def _reply_to(self, request):
        for each in self._interceptions:
            if each.left and request.is_a(*each.pattern):
                each.left -= 1
                if (reply := await each.fault(request)) is not None:
                    return reply
                break
        if (request.verb, request.resource) in self.forbidden:
            why = f'User "tessera" cannot {request.verb} resource "{request.resource}"'
            raise StatusError(403, f"{request.key.resource} is forbidden: {why}")
        if request.verb == "watch":
            return await self._watch(request)
        return web.json_response(request.apply(), status=201 if request.verb == "create" else 200)

    def _patch(self, request, patch):
        strategic = "strategic" in request.http.content_type
        if not request.http.content_type.endswith("merge-patch+json"):
            raise StatusError(415, "the body of the request was in an unknown format")
        return self.storage.patch(request.key, patch, strategic=strategic)

    def _list(self, request):
        """All the pages of a list show the moment of its first."""
        if token := request.query.get("continue"):
            version, items = self._snapshots[int(token)]
            self.storage.check_unexpired(version)
        else:
            version, stored = self.storage.version, sorted(self.storage.objects.items())
            items = [item for key, item in stored if request.selects(key, item)]
        limit = self.page_size or int(request.query.get("limit", len(items)))
        metadata = {"resourceVersion": str(version)}
        if items[limit:]:
            metadata["continue"] = str(len(self._snapshots))
            self._snapshots.append((version, items[limit:]))
        untyped = [
            {name: item[name] for name in item.keys() - {"apiVersion", "kind"}}
            for item in items[:limit]
        ]
        return {"metadata": metadata, "items": untyped}

    async def _watch(self, request):
        since, queue = int(request.query["resourceVersion"]), asyncio.Queue()
        try:
            self.storage.check_unexpired(since)
        except StatusError as error:
            return web.Response(body=_line("ERROR", error.status))
        for change in self.storage.history:
            if change.version > since and change not in self._withheld.get(request.resource, ()):
                queue.put_nowait(_event(request, change))
        stream = web.StreamResponse()
        self._watches[request] = queue
        try:
            await stream.prepare(request.http)
            while (data := await queue.get()) not in (_END, _CUT):
                await stream.write(data)
            if data is _CUT:
                await stream.write(b'{"type": "ADD')
                request.http.transport.close()
        except ConnectionError:
            pass  # the client has left
        finally:
            del self._watches[request]
        return stream

    def _announce(self, change):
        if change.key.resource in self._withheld:
            self._withheld[change.key.resource].append(change)
            return
        for request, queue in self._watches.items():
            if change.version > int(request.query["resourceVersion"]):
                queue.put_nowait(_event(request, change))


def key_of(item):
    metadata = item["metadata"]
    return Key(RESOURCES[item["kind"]], metadata.get("namespace") or "", metadata["name"])


def _event(request, change):
    """An object that leaves the selection is DELETED, in its last selected state."""
    was_selected = request.selects(change.key, change.old)
    if request.selects(change.key, change.new):
        return _line("MODIFIED" if was_selected else "ADDED", change.new)
    return _line("DELETED", at_version(change.old, change.version)) if was_selected else b""


def _line(event_type, item):
    return json.dumps({"type": event_type, "object": item}).encode() + b"\n"
