"""The whole live scheduler: connects, watches the cluster, and leads when it may."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from scheduler.engine.core import Engine
from scheduler.engine.events import LeadershipEnded
from scheduler.framework.config import Config
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.events import EventWriter
from scheduler.kube.lease import Lease, LeaseSettings
from scheduler.kube.login import Login
from scheduler.kube.pacing import RateLimit
from scheduler.kube.tasks import until_first_ends
from scheduler.live.context import Context
from scheduler.live.feeds import Feeds
from scheduler.live.informers import Informers
from scheduler.live.loop import SchedulingLoop
from scheduler.live.permissions import Permissions
from scheduler.live.policies import Policies
from scheduler.live.server_version import ServerVersion
from scheduler.live.worker import Worker
from scheduler.telemetry.metrics import Metrics

logger = logging.getLogger(__name__)

WEDGED_SECONDS = 10.0
_FLUSH_SECONDS = 10.0
_ROLL_BACK_SECONDS = 2.0
_DEFAULT_BURST = 100
_BIND_CONNECTIONS, _EVENT_CONNECTIONS = 8, 8  # kept open; a long burst opens more


class Service:
    def __init__(
        self,
        config: Config,
        source: CredentialSource,
        metrics: Metrics,
        lease: LeaseSettings | None = None,
        seed: int | None = None,
    ) -> None:
        self._source, self._metrics, self._lease_settings = source, metrics, lease
        self.engine = Engine(config, seed, metrics)
        self.worker = Worker(config)
        self.engine.cluster.clock = time.time
        metrics.watch(self.engine)
        self.on_connected: Callable[[], None] = lambda: None
        self._stop = asyncio.Event()
        self._heartbeat = time.monotonic()
        self._parts: tuple[Context, Informers, Policies, Permissions] | None = None

    def is_connected(self) -> bool:
        return self._parts is not None

    def liveness_problems(self) -> list[str]:
        """Until the first contact there is no heartbeat, and only the startup probe judges."""
        silence = time.monotonic() - self._heartbeat if self.is_connected() else 0
        wedged = [f"the loop has not run for {silence:.0f} s"] if silence > WEDGED_SECONDS else []
        return wedged + self.worker.problems()

    def readiness_problems(self) -> list[str]:
        if self._parts is None:
            return ["connecting"]
        _, informers, policies, permissions = self._parts
        return permissions.problems + informers.problems() + policies.problems()

    def stop(self) -> None:
        """Makes `run` finish the binds in flight, release the Lease, and return."""
        self._stop.set()

    async def run(self) -> None:
        login = Login(self._source, self._stop)
        if not await login.start():
            return
        # Separate clients, so that neither Events nor the Lease queue behind binds.
        async with (
            Client(login, self._rate_limit(), _BIND_CONNECTIONS) as client,
            Client(login) as control_client,
            Client(login) as policy_client,
        ):
            event_client = client.paced_apart(self._rate_limit(), _EVENT_CONNECTIONS)
            permissions = Permissions(control_client, self.engine.config, self._lease_settings)
            version = ServerVersion(control_client, self.engine)
            for step in (permissions.first_contact, version.read):
                await until_first_ends(step(), self._stop.wait())
                if self._stop.is_set():
                    return
            for each in (client, event_client, control_client):
                each.on_forbidden = permissions.in_doubt.set
            lease = Lease(control_client, self._lease_settings) if self._lease_settings else None
            events = EventWriter(event_client, self._metrics.events_dropped.inc)
            context = Context(
                self.engine,
                self.worker,
                client,
                events,
                self._metrics,
                lambda: not lease or lease.held,
            )
            informers, policies = Informers(context), Policies(context, policy_client, login)
            self._heartbeat = time.monotonic()
            self._parts = context, informers, policies, permissions
            logger.info(
                "scheduling for %s on %s",
                ", ".join(self.engine.config.profiles),
                login.description,
            )
            self.on_connected()
            await until_first_ends(
                self._serve(context, informers, policies, lease),
                Feeds(context).run(then=informers.run),
                policies.run(),
                events.run(),
                permissions.run(),
                version.follow(),
                login.keep_fresh(),
                client.keep_warm(_BIND_CONNECTIONS + _EVENT_CONNECTIONS),
                self._beat(),
            )

    async def _serve(
        self, context: Context, informers: Informers, policies: Policies, lease: Lease | None
    ) -> None:
        if lease is None:
            await self._lead(loop := SchedulingLoop(context, informers, policies))
            await self._roll_back(informers, loop)
        else:
            while not self._stop.is_set():
                await self._stand_for_election(context, informers, policies, lease)
        with suppress(TimeoutError):
            await asyncio.wait_for(context.events.flush(), _FLUSH_SECONDS)

    async def _stand_for_election(
        self, context: Context, informers: Informers, policies: Policies, lease: Lease
    ) -> None:
        logger.info("standing by as %s", lease.identity)
        await until_first_ends(lease.acquire(), self._stop.wait())
        if not lease.held:
            return
        logger.info("leading")
        informers.catch_up()
        policies.catch_up()
        loop = SchedulingLoop(context, informers, policies)
        await until_first_ends(self._lead(loop, self.worker.hung), lease.keep())
        if not self._stop.is_set():
            logger.warning("giving up the Lease" if lease.held else "lost the Lease")
        # A bind that may still land needs the margin that the Lease's expiry gives.
        if lease.held and loop.unsettled:
            await until_first_ends(lease.let_expire(), self._stop.wait())
        elif lease.held:
            await lease.release()
        if not self._stop.is_set():
            await until_first_ends(self._start_over(informers, loop), self._stop.wait())
        else:
            await self._roll_back(informers, loop)

    async def _start_over(self, informers: Informers, loop: SchedulingLoop) -> None:
        """Drops all reservations. A hung plugin delays this, and so our next candidacy."""
        await informers.sync()
        ended = LeadershipEnded(time.monotonic(), loop.maybe_bound)
        await self.worker.call(lambda: self.engine.handle(ended))

    async def _roll_back(self, informers: Informers, loop: SchedulingLoop) -> None:
        """Before the process ends, plugins give back what they took for pods that are not bound."""
        if any(profile.roll_backs for profile in self.engine.config.profiles.values()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._start_over(informers, loop), _ROLL_BACK_SECONDS)

    async def _lead(self, loop: SchedulingLoop, *endings: asyncio.Event) -> None:
        self._metrics.leading.set(1)
        try:
            await loop.run(self._stop, *endings)
        finally:
            self._metrics.leading.set(0)

    async def _beat(self) -> None:
        was_ready = False
        while True:
            self._heartbeat = time.monotonic()
            ready = not self.readiness_problems()
            if ready and not was_ready:
                cluster = self.engine.cluster
                logger.info(
                    "ready: %d nodes, %d pods on them", len(cluster.nodes), len(cluster.pods)
                )
            was_ready = ready
            await asyncio.sleep(0.25)

    def _rate_limit(self) -> RateLimit | None:
        connection = self.engine.config.file.client_connection
        return (
            RateLimit(connection.qps, connection.burst or _DEFAULT_BURST)
            if connection.qps > 0
            else None
        )
