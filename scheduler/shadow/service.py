"""The watches of `shadow`. Every request that it makes is a GET."""

import asyncio
import logging
import math
import time
from functools import partial
from typing import Any

from msgspec import Raw

from scheduler.errors import ClusterError
from scheduler.framework.config import Config
from scheduler.kube.client import Client, path_of
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.errors import RequestError
from scheduler.kube.login import Login
from scheduler.kube.optional_watch import OptionalWatch
from scheduler.kube.tasks import until_first_ends
from scheduler.kube.version import read_release
from scheduler.kube.watch import MISSING_PERMISSION, Watch
from scheduler.live.informers import UNFINISHED
from scheduler.live.worker import Worker
from scheduler.loader.recording import Writer
from scheduler.model import kinds
from scheduler.model.kinds import Kind, Unavailable
from scheduler.model.release import Release
from scheduler.shadow.bindings import Bindings
from scheduler.shadow.judge import LAG_SECONDS, Judge
from scheduler.shadow.races import Event
from scheduler.shadow.tally import Tally

logger = logging.getLogger(__name__)

_ROUND_SECONDS, _MARK_SECONDS = 0.1, 10.0
_EVENTS_A_ROUND = 500


class Shadow:
    def __init__(
        self,
        config: Config,
        policy: Config | None,
        source: CredentialSource,
        duration: float | None,
        writer: Writer | None,
    ) -> None:
        self._config, self._policy, self._source = config, policy, source
        self._duration, self._writer = duration or math.inf, writer
        self.tally, self.worker = Tally(has_policy=policy is not None), Worker(policy or config)
        self._stop = asyncio.Event()
        self._watches: list[Watch[Any]] = []
        self._bindings = Bindings()
        self._unreadable: set[Kind[Any]] = set()
        self._started: float | None = None
        """When the starting state was complete."""

    def stop(self) -> None:
        self._stop.set()

    def has_started(self) -> bool:
        return bool(self._watches)

    def problems(self) -> list[str]:
        return [problem for watch in self._watches if (problem := watch.problem)]

    async def run(self) -> None:
        login = Login(self._source, self._stop)
        if not await login.start():
            return
        async with Client(login) as client:
            contact = asyncio.create_task(_first_contact(client))
            await until_first_ends(asyncio.wait_for(contact, None), self._stop.wait())
            if self._stop.is_set():
                return
            release = contact.result()
            policy = self._policy and self._policy.for_release(release)
            config = self._config.for_release(release)
            judge = await self.worker.call(lambda: Judge(config, policy, self.tally))
            if self._writer:
                self._writer.begin(release)
            self._watches = [
                self._watch(client, kind) for kind in (*kinds.REQUIRED, *kinds.OPTIONAL)
            ]
            logger.info("watching %s", login.description)
            watching = (each.run() for each in self._watches)
            await until_first_ends(self._follow(judge), login.keep_fresh(), *watching)
        while await self._hand_over(judge, math.inf):
            pass

    def _watch(self, client: Client, kind: Kind[Any]) -> Watch[Any]:
        receive = partial(self._receive, kind)
        watch = (
            OptionalWatch(client, kind, receive, partial(self._note_availability, kind))
            if kind in kinds.OPTIONAL
            else Watch(client, kind, receive, field_selector=UNFINISHED * (kind is kinds.POD))
        )
        if self._writer:
            watch.on_object = partial(self._record, kind)
        return watch

    def _note_availability(self, kind: Kind[Any], unavailable: Unavailable | None) -> None:
        if unavailable and unavailable.served and kind in kinds.DEVICES:
            self._unreadable.add(kind)
        else:
            self._unreadable.discard(kind)

    def _now(self) -> float:
        return 0.0 if self._started is None else time.monotonic() - self._started

    def _record(self, kind: Kind[Any], key: str, raw: Raw | None) -> None:
        if self._writer:
            self._writer.note_change(None if self._started is None else self._now(), kind, key, raw)

    def _receive(self, kind: Kind[Any], key: str, record: Any) -> None:
        if record is None:
            self._record(kind, key, None)
        ready = self._started is not None
        is_blind = kind is kinds.POD and record and record.resource_claims and self._unreadable
        current = ready and not self.problems() and not is_blind
        lost = self._bindings.see(Event(self._now(), kind, key, record), current=current)
        self.tally.missed += lost and ready

    def _is_complete(self) -> bool:
        """Only a watch finds out that the role may list but not watch, and it retries for ever."""
        problems = self.problems()
        if refusals := [each for each in problems if each.startswith(MISSING_PERMISSION)]:
            raise ClusterError("; ".join(refusals))
        return not problems

    async def _follow(self, judge: Judge) -> None:
        """Stays a moment behind, so that the judge can see what came just after a binding."""
        marked = 0.0
        while not self._stop.is_set() and self._now() < self._duration:
            if self._started is None and self._is_complete():
                self._started = time.monotonic()
                logger.info("ready")
                if self._writer:
                    self._writer.note_time(0, started=time.time())
            if self._writer and self._now() > marked + _MARK_SECONDS:
                self._writer.note_time(marked := self._now())
            handed = await self._hand_over(judge, max(self._now() - LAG_SECONDS, 0))
            await asyncio.sleep(0 if handed else _ROUND_SECONDS)
        if self._writer and self._started is not None:
            self._writer.note_time(self._now())
        if self._started is None or self.problems():
            logger.warning(
                "It ended without the cluster's current state, so bindings may be missing."
            )

    async def _hand_over(self, judge: Judge, until: float) -> int:
        if due := self._bindings.take(until, _EVENTS_A_ROUND):
            later = self._bindings.peek(_EVENTS_A_ROUND)
            await self.worker.call(lambda: judge.follow(due, later), lengthy=True)
        return len(due)


async def _first_contact(client: Client) -> Release:
    """A watch would retry a refusal for ever, and so end with an empty report."""
    for kind in kinds.REQUIRED:
        try:
            await client.request("GET", path_of(kind), query={"limit": 1})
        except RequestError as error:
            raise ClusterError(f"cannot list {kind.resource}: {error}") from None
    return await read_release(client)
