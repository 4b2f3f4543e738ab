"""The whole extender: watches the cluster as `tessera run` does, and answers from that."""

import asyncio
import logging
import time
from collections.abc import Iterable

from scheduler.engine.core import Engine
from scheduler.extender import binding, protocol
from scheduler.extender.endpoint import Endpoint
from scheduler.extender.metrics import ExtenderMetrics
from scheduler.extender.protocol import NoAnswerError
from scheduler.extender.server import Server
from scheduler.extender.verbs import Verbs
from scheduler.framework.config import Config
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.events import EventWriter
from scheduler.kube.login import Login
from scheduler.kube.tasks import until_first_ends
from scheduler.live.context import Context
from scheduler.live.feeds import Feeds
from scheduler.live.informers import Informers
from scheduler.live.permissions import Permissions
from scheduler.live.server_version import ServerVersion
from scheduler.live.worker import Worker
from scheduler.model import kinds
from scheduler.telemetry.server import Routes

logger = logging.getLogger(__name__)

# How long a request waits for our watches to show what the caller's have shown.
_LAG_SECONDS = 1.0
_POLL_SECONDS = 0.005


class Extender:
    _context: Context
    _informers: Informers

    def __init__(self, config: Config, source: CredentialSource, endpoint: Endpoint) -> None:
        self._source, self._metrics = source, ExtenderMetrics()
        self._engine = Engine(config, None, self._metrics, every_pod=True)
        self._engine.cluster.clock = time.time
        self.worker = Worker(config)
        self._verbs = Verbs(self._engine, self._metrics)
        self._stop = asyncio.Event()
        self._is_serving = False
        self.routes = Routes(
            self._metrics.exported,
            self.worker.problems,
            lambda: self._informers.problems(),
            lambda: self._is_serving,
        )
        self._server = Server(
            endpoint,
            {
                "filter": self._filter,
                "prioritize": self._prioritize,
                "preempt": self._preempt,
                "bind": self._bind,
            },
            self.routes,
            self._metrics,
        )

    def stop(self) -> None:
        self._stop.set()

    async def run(self) -> None:
        login = Login(self._source, self._stop)
        if not await login.start():
            return
        async with Client(login) as client:
            version = ServerVersion(client, self._engine)
            for step in (
                Permissions(client, self._engine.config, None).first_contact,
                version.read,
            ):
                await until_first_ends(step(), self._stop.wait())
                if self._stop.is_set():
                    return
            logger.info("watching %s", login.description)
            # It never leads, so the informers write no Events.
            events = EventWriter(client, self._metrics.events_dropped.inc)
            self._context = Context(
                self._engine, self.worker, client, events, self._metrics, lambda: False
            )
            self._informers = Informers(self._context, optional=())
            await until_first_ends(
                self._serve(),
                Feeds(self._context).run(then=self._informers.run),
                version.follow(),
                login.keep_fresh(),
            )

    async def _serve(self) -> None:
        async with self._server.listening() as endpoint:
            self._is_serving = True
            logger.info("serving on %s", endpoint.url)
            if not any(
                each.filters or each.scorers for each in self._engine.config.profiles.values()
            ):
                logger.warning("no plugin is loaded, so every node passes; see --plugin")
            await self._stop.wait()

    async def _filter(self, body: bytes) -> object:
        request = protocol.read_candidates(body)
        await self._catch_up([] if request.nodes else request.names)
        return await self.worker.call(lambda: self._verbs.filter(request))

    async def _prioritize(self, body: bytes) -> object:
        request = protocol.read_candidates(body)
        await self._catch_up([] if request.nodes else request.names)
        return await self.worker.call(lambda: self._verbs.prioritize(request))

    async def _preempt(self, body: bytes) -> object:
        request = protocol.read_preemption(body)
        await self._catch_up(request.victims)
        return await self.worker.call(lambda: self._verbs.preempt(request))

    async def _bind(self, body: bytes) -> object:
        request = protocol.read_binding(body)
        await self._catch_up([request.node], request.uid)
        await binding.bind(self._engine, self.worker, self._context.client, self._metrics, request)
        return {"Error": ""}

    async def _catch_up(self, nodes: Iterable[str], pod_uid: str = "") -> None:
        """Waits briefly for the watches to show these objects, then until the engine has them.

        Raises if the picture may be incomplete, or a plugin hangs.
        """
        deadline, store = time.monotonic() + _LAG_SECONDS, self._context.store
        while time.monotonic() < deadline and (
            self._informers.problems()
            or not store.has_all(kinds.NODE, nodes)
            or (pod_uid and not store.get(kinds.POD, pod_uid))
        ):
            await asyncio.sleep(_POLL_SECONDS)
        if not self.worker.problems():
            await self._informers.sync()
        if problems := self.worker.problems() + self._informers.problems():
            raise NoAnswerError(f"the extender is not ready: {problems[0]}")
