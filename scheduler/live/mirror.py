"""Keeps the engine's picture of the cluster current."""

import time
from functools import partial
from typing import Any

from scheduler.engine.conflicts import CONFLICT_RULES, find_conflicts
from scheduler.kube.tasks import until_first_ends
from scheduler.kube.watch import Watch
from scheduler.live.context import Context
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Mirror:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._watches = [
            Watch(
                context.client,
                kind,
                partial(self._apply, kind),
                field_selector=_UNFINISHED if kind is kinds.POD else "",
                on_current=context.changed.set,
            )
            for kind in kinds.KINDS
        ]
        for rule in CONFLICT_RULES:
            context.metrics.conflicts(rule)

    def problems(self) -> list[str]:
        """While there are any, the picture may be incomplete and nothing is decided."""
        return [problem for watch in self._watches if (problem := watch.problem)]

    def catch_up(self) -> None:
        """For a new leader: its watches may not yet show the last leader's writes."""
        for watch in self._watches:
            if watch.kind in (kinds.POD, kinds.CLAIM, kinds.VOLUME):
                watch.list_again()

    async def run(self) -> None:
        await until_first_ends(*(watch.run() for watch in self._watches))

    def _apply(self, kind: Kind[Any], key: str, record: Any) -> None:
        context, started = self._context, time.monotonic()
        event = kind.name
        if kind is kinds.POD:
            placed = key in context.engine.cluster.pods
            event = "AssignedPod" if placed or (record and record.node_name) else "UnschedulablePod"
            if record and record.node_name and not placed:
                self._report_conflicts(record)
            elif record is None:
                context.events.forget(key)
        action = (
            "Delete" if record is None else "Update" if context.engine.knows(kind, key) else "Add"
        )
        context.engine.apply(kind, key, record, started)
        context.metrics.event_handling(event + action).observe(time.monotonic() - started)
        context.changed.set()

    def _report_conflicts(self, newcomer: Pod) -> None:
        context = self._context
        if context.is_leader() and not any(watch.problem for watch in self._watches):
            for conflict in find_conflicts(context.engine, newcomer):
                context.metrics.conflicts(conflict.rule).inc()
                context.events.record(conflict.ours, "SchedulingConflict", conflict.message)
