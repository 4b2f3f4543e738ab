"""Keeps the store and the engine's picture of the cluster current."""

import asyncio
import logging
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from scheduler.engine.conflicts import CONFLICT_RULES, Conflict, find_conflicts
from scheduler.engine.events import AvailabilityChanged, ObjectChanged
from scheduler.kube.optional_watch import OptionalWatch
from scheduler.kube.tasks import until_first_ends
from scheduler.kube.watch import Watch
from scheduler.live.context import Context
from scheduler.model import kinds
from scheduler.model.kinds import Kind

logger = logging.getLogger(__name__)

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_LAG_WARNING_SECONDS = 60.0
_AVAILABILITY = ""
"""In place of an object's key: the change is to whether its kind can be read."""

_Changes = dict[tuple[Kind[Any], str], tuple[Any, bool]]
"""By kind and key: the latest record, and whether it is a pod that someone else has just placed."""


class Informers:
    """The watches never wait for the engine. Changes that it cannot take at once form a backlog."""

    def __init__(self, context: Context, optional: Iterable[Kind[Any]] = kinds.OPTIONAL) -> None:
        self._context = context
        self._watches = [
            Watch(
                context.client,
                kind,
                partial(self._receive, kind),
                field_selector=UNFINISHED if kind is kinds.POD else "",
                on_current=context.changed.set,
            )
            for kind in kinds.REQUIRED
        ]
        # Asking again and again for a kind that is not served must not use up the binds' rate.
        unpaced = context.client.paced_apart(None, first_connections=1)
        self._watches += (
            OptionalWatch(
                unpaced,
                kind,
                partial(self._receive, kind),
                partial(self._receive, kind, _AVAILABILITY),
            )
            for kind in optional
        )
        self._pods = next(watch for watch in self._watches if watch.kind is kinds.POD)
        self.received = 0
        """How many changes the watches have shown."""
        self._has_roll_backs = any(p.roll_backs for p in context.engine.config.profiles.values())
        self._backlog: _Changes = {}
        self._has_backlog = asyncio.Event()
        for rule in CONFLICT_RULES:
            context.metrics.conflicts(rule)

    def problems(self) -> list[str]:
        """Why the cache may be incomplete. Nothing is decided while there is a reason."""
        return [problem for watch in self._watches if (problem := watch.problem)]

    def catch_up(self) -> None:
        """Lists again what the last leader wrote, which a new leader's watches may not yet show."""
        for watch in self._watches:
            if watch.kind in (kinds.POD, kinds.CLAIM, kinds.VOLUME, kinds.RESOURCE_CLAIM):
                watch.list_again()

    async def run(self) -> None:
        await until_first_ends(self._sync_forever(), *(watch.run() for watch in self._watches))

    async def sync(self) -> None:
        """Returns when the engine is free and knows all that the watches have shown."""
        worker = self._context.worker
        await worker.wait_until_free()
        while self._backlog:
            await self._apply_backlog()
            await worker.wait_until_free()

    async def _sync_forever(self) -> None:
        while True:
            await self._has_backlog.wait()
            await self._context.worker.wait_until_free()
            self._has_backlog.clear()
            warning = asyncio.get_running_loop().call_later(_LAG_WARNING_SECONDS, self._warn_of_lag)
            await self.sync()
            warning.cancel()

    def _warn_of_lag(self) -> None:
        if not self._context.worker.hung.is_set():
            logger.warning("decisions wait until the plugins' reserve and release have caught up")

    def _receive(self, kind: Kind[Any], key: str, record: Any) -> None:
        context = self._context
        self.received += 1
        foreign = kind is kinds.POD and self._was_placed_by_another(key, record)
        if key != _AVAILABILITY:
            record = context.store.put(kind, key, record)
        if kind is kinds.POD and record is None:
            context.events.forget(key)
        # A change runs the stateful plugins' reserve and release, and may roll a pod back.
        runs_hooks = context.engine.cluster.followers or self._has_roll_backs
        if self._backlog or context.worker.busy or runs_hooks:
            _, was_foreign = self._backlog.pop((kind, key), (None, False))
            self._backlog[kind, key] = record, foreign or was_foreign
            self._has_backlog.set()
        elif conflicts := self._apply(kind, key, record, foreign):
            self._report(conflicts)
        context.changed.set()

    def _was_placed_by_another(self, uid: str, pod: Any) -> bool:
        context = self._context
        if self._pods.problem or not (pod and pod.node_name) or context.store.placed(uid):
            return False
        return context.is_leader() and not self.problems()

    async def _apply_backlog(self) -> None:
        changes, self._backlog = self._backlog, {}

        def apply_all() -> list[Conflict]:
            return [
                conflict
                for (kind, key), (record, foreign) in changes.items()
                for conflict in self._apply(kind, key, record, foreign)
            ]

        self._report(await self._context.worker.call(apply_all))

    def _apply(self, kind: Kind[Any], key: str, record: Any, foreign: bool) -> list[Conflict]:
        engine, started = self._context.engine, time.monotonic()
        if key == _AVAILABILITY:
            engine.handle(AvailabilityChanged(started, kind, record))
            return []
        conflicts = list(find_conflicts(engine, record)) if foreign and record else []
        event = kind.in_manifests
        if kind is kinds.POD:
            placed = key in engine.cluster.pods or (record and record.node_name)
            event = "AssignedPod" if placed else "UnschedulablePod"
        action = "Delete" if record is None else "Update" if engine.knows(kind, key) else "Add"
        engine.handle(ObjectChanged(started, kind, key, record))
        self._context.metrics.event_handling(event + action).observe(time.monotonic() - started)
        return conflicts

    def _report(self, conflicts: list[Conflict]) -> None:
        for conflict in conflicts:
            if not self._context.store.placed(conflict.ours.uid):
                continue  # a slow decision, which will be made again instead of carried out
            self._context.metrics.conflicts(conflict.rule).inc()
            self._context.events.record(conflict.ours, "SchedulingConflict", conflict.message)
