"""The scheduling loop of a leader: takes decisions from the engine and carries them out."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from scheduler.engine.effects import Bind, Effect, Evict, ReleaseClaim, Report
from scheduler.engine.events import (
    BindFailed,
    EvictionFailed,
    PreBindEnded,
    PreBindStarted,
    ReleaseFailed,
)
from scheduler.engine.recheck import outdated
from scheduler.framework.binding_cycle import BindError, BindingCycle
from scheduler.framework.running import PluginError, Timings
from scheduler.kube.errors import RequestError
from scheduler.kube.tasks import until_first_ends
from scheduler.live.binding import bind_pod
from scheduler.live.claims import release_claim
from scheduler.live.context import Context, NotLeaderError
from scheduler.live.eviction import evict
from scheduler.live.handle import LiveHandle
from scheduler.live.informers import Informers
from scheduler.live.policies import Policies
from scheduler.live.status import StatusWriter
from scheduler.live.worker import PATIENCE_SECONDS
from scheduler.model import kinds

logger = logging.getLogger(__name__)

BINDS_IN_FLIGHT = 64
# A full window is refilled only from here. Decisions in a row find the CPU's caches warm.
_REFILL_AT = BINDS_IN_FLIGHT // 2
# A longer run of decisions would starve the watches and the Lease. Once the loop has stopped
# waiting for a slice, no further decision may start in it.
_SLICE_SECONDS = PATIENCE_SECONDS / 2
_DRAIN_SECONDS = 10.0
_OUTDATED = "the cluster changed during the decision, which no longer holds"


class SchedulingLoop:
    def __init__(self, context: Context, informers: Informers, policies: Policies) -> None:
        self._context, self._informers, self._policies = context, informers, policies
        self._status = StatusWriter(context)
        self._tasks: set[asyncio.Task[None]] = set()
        self._window: set[str] = set()
        """The pods being bound. One in doubt gives up its place, so that it holds up no other."""
        self.unsettled: set[str] = set()
        """The pods whose bind may still land."""
        self.maybe_bound: frozenset[str] = frozenset()
        """Once it has ended: the pods whose Binding was sent, and that the watch has not shown."""
        self._post_binding = 0
        self._decided: deque[Effect] = deque()
        """Filled by the worker and emptied by the loop."""
        self._has_room = asyncio.Event()
        """Clear from when the window is full until it is due for a refill."""
        self._has_room.set()
        self._crash: asyncio.Future[None] = asyncio.Future()

    async def run(self, *endings: asyncio.Event) -> None:
        """Schedules until an ending is set, then waits for binds in flight. Cancelling drops them.

        A decision that is under way then is abandoned.
        """
        self._context.events.must_yield = self._is_working_off_a_backlog
        try:
            await until_first_ends(self._decide_until(endings), *(each.wait() for each in endings))
            deadline = time.monotonic() + _DRAIN_SECONDS
            while (self.unsettled or self._post_binding) and time.monotonic() < deadline:
                self._context.changed.clear()
                await self._pause(deadline)
        finally:
            self._context.events.must_yield = lambda: False
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            store = self._context.store
            self.maybe_bound = frozenset(store.maybe_bound)
            store.reserved.clear()
            store.maybe_bound.clear()

    async def _decide_until(self, endings: Iterable[asyncio.Event]) -> None:
        while True:
            await self._has_room.wait()
            await self._informers.sync()
            if any(each.is_set() for each in endings):
                return
            if self._crash.done():
                self._crash.result()
            self._context.changed.clear()
            await self._pause(await self._decide_for_a_slice())

    def _is_informed(self) -> bool:
        return not self._informers.problems() and self._policies.current

    def _is_working_off_a_backlog(self) -> bool:
        if self._context.worker.busy:
            return False
        if len(self._window) > _REFILL_AT // 4:
            return True
        return self._context.engine.next_due() == -math.inf and self._is_informed()

    async def _decide_for_a_slice(self) -> float:
        """Decides for a few milliseconds. Returns the time at which there is next work to do."""
        engine, worker = self._context.engine, self._context.worker
        room = BINDS_IN_FLIGHT - len(self._window)
        if not self._is_informed() or not self._context.is_leader():
            return math.inf
        now, received = time.monotonic(), self._informers.received
        if (due := engine.next_due()) > now:
            return due
        # What is decided before a slow decision does not wait for it.
        due = await worker.call(
            partial(self._decide, now, room),
            if_slow=lambda: self._carry_out(self._take_decided()),
            lengthy=bool(engine.gangs.by_gang),
        )
        # The loop stands still for a quick decision, so only a slow one can be overtaken.
        if self._informers.received > received or not self._is_informed():
            await self._carry_out_what_holds(self._take_decided())
            return -math.inf
        self._carry_out(self._take_decided())
        if len(self._window) >= BINDS_IN_FLIGHT:
            self._has_room.clear()
        return due

    def _decide(self, now: float, room: int) -> float:
        """Steps the engine, on the worker, until the slice ends or `room` binds are waiting."""
        engine, end = self._context.engine, now + _SLICE_SECONDS
        while now < end and room > 0 and (effects := engine.step(now)) is not None:
            for i, effect in enumerate(effects):
                if isinstance(effect, Bind):
                    room -= not (effect.hooks and effect.hooks.pre_binds)
                    effects[i] = self._policies.signed(effect)
            self._decided.extend(effects)  # at once, so that a gang is not carried out in part
            now = time.monotonic()
        return engine.next_due()

    def _take_decided(self) -> list[Effect]:
        return [self._decided.popleft() for _ in range(len(self._decided))]

    async def _carry_out_what_holds(self, effects: list[Effect]) -> None:
        """Catches up with the cluster first. A decision that no longer holds is made again."""
        engine = self._context.engine
        await self._informers.sync()
        while not self._is_informed():
            self._context.changed.clear()
            await self._pause(math.inf)
            await self._informers.sync()
        overtaken = outdated(engine, effects)
        for effect in effects:
            match effect:
                case Bind() if effect.pod.uid in overtaken:
                    self._start(self._fail(BindFailed, effect.pod.uid, _OUTDATED))
                case Evict() if effect.preemptor.uid in overtaken:
                    self._start(self._fail(EvictionFailed, effect.preemptor.uid, _OUTDATED))
                case _:
                    self._carry_out([effect])

    async def _pause(self, until: float) -> None:
        delay, changed = until - time.monotonic(), self._context.changed
        if delay <= 0:
            await asyncio.sleep(0)
            return
        timer = asyncio.get_running_loop().call_later(min(delay + 0.001, 1), changed.set)
        await changed.wait()
        timer.cancel()

    def _carry_out(self, effects: Iterable[Effect]) -> None:
        store = self._context.store
        for effect in effects:
            match effect:
                case Bind(pod=pod):
                    if (latest := store.get(kinds.POD, pod.uid)) and not latest.node_name:
                        store.reserved.add(pod.uid)
                    if effect.hooks and effect.hooks.pre_binds:
                        self._start(self._pre_bind(effect, effect.hooks))
                    else:
                        self._window.add(pod.uid)
                        self._start(self._bind(effect))
                case Report(pod=pod, message=message):
                    logger.debug("%s stays pending: %s", pod.full_name, message)
                    self._context.events.record(pod, "FailedScheduling", message)
                    if self._status.submit(effect):
                        self._start(self._status.write(pod.uid))
                case Evict():
                    self._start(self._evict(effect))
                case ReleaseClaim():
                    self._start(self._release_claim(effect))

    async def _pre_bind(self, bind: Bind, hooks: BindingCycle) -> None:
        """Runs the pre-bind hooks and then binds. The wait takes no place in the window."""
        context, started, timings, failure = self._context, time.monotonic(), Timings(), None
        # Volumes alone must not wait for the worker, which a slow decision may hold.
        if followed := any(not s.builtin or s.hook.skips_plain_pods for s in hooks.pre_binds):
            await self._tell(PreBindStarted(started, bind.pod.uid))
        try:
            await hooks.pre_bind(LiveHandle(context), timings)
        except (BindError, PluginError) as error:
            failure = error
        if followed and failure:
            await self._end_pre_bind(bind)
        elif followed:
            self._start(self._end_pre_bind(bind))
        context.metrics.ran(context.engine.profile_for(bind.pod), timings)
        if failure:
            self._release(bind, started, str(failure))
        else:
            await self._bind(bind)

    async def _end_pre_bind(self, bind: Bind) -> None:
        await self._informers.sync()  # the engine must have what was written
        await self._tell(PreBindEnded(time.monotonic(), bind.pod.uid))

    async def _tell(self, event: PreBindStarted | PreBindEnded | ReleaseFailed) -> None:
        await self._context.worker.call(partial(self._context.engine.handle, event))
        self._context.changed.set()

    async def _release_claim(self, release: ReleaseClaim) -> None:
        try:
            await release_claim(self._context, release)
        except RequestError as error:
            logger.warning("cannot release the resource claim %s: %s", release.claim.key, error)
            await self._tell(ReleaseFailed(time.monotonic(), release.claim.key))

    async def _post_bind(self, hooks: BindingCycle) -> None:
        context, timings = self._context, Timings()
        for error in await hooks.post_bind(LiveHandle(context), timings):
            context.metrics.hook_failed(hooks.pod, error)
        context.metrics.ran(context.engine.profile_for(hooks.pod), timings)
        self._post_binding -= 1
        context.changed.set()

    async def _bind(self, bind: Bind) -> None:
        context, name, started = self._context, bind.pod.full_name, time.monotonic()
        uid = bind.pod.uid

        def on_doubt(error: RequestError) -> None:
            if uid in self._window:
                logger.warning("binding %s is in doubt, and will be sent again: %s", name, error)
                self._leave_window(uid)

        self._window.add(uid)
        self.unsettled.add(uid)
        try:
            bound = await bind_pod(context, bind, on_doubt)
        except BindError as error:
            self._release(bind, started, f'running Bind plugin "DefaultBinder": {error}')
        else:
            context.metrics.bind_finished(bind, started, time.monotonic(), bound=bound)
            if bound:
                logger.debug("bound %s to %s", name, bind.node)
                context.events.record(
                    bind.pod, "Scheduled", f"Successfully assigned {name} to {bind.node}"
                )
            if bound and bind.hooks and bind.hooks.post_binds:
                self._post_binding += 1
                self._start(self._post_bind(bind.hooks))
        self.unsettled.remove(uid)
        self._leave_window(uid)

    def _leave_window(self, uid: str) -> None:
        self._window.discard(uid)
        if len(self._window) <= _REFILL_AT:
            self._has_room.set()
        self._context.changed.set()

    def _release(self, bind: Bind, started: float, message: str) -> None:
        context = self._context
        logger.warning("cannot bind %s to %s: %s", bind.pod.full_name, bind.node, message)
        context.metrics.bind_finished(bind, started, time.monotonic(), bound=False)
        context.store.unreserve(bind.pod.uid)
        self._start(self._fail(BindFailed, bind.pod.uid, message))

    async def _fail(self, event: type[BindFailed | EvictionFailed], uid: str, message: str) -> None:
        context = self._context
        await self._informers.sync()  # the pod may have been bound or deleted meanwhile
        effects = await context.worker.call(
            lambda: context.engine.handle(event(time.monotonic(), uid, message))
        )
        self._carry_out(effects)
        context.changed.set()

    async def _evict(self, eviction: Evict) -> None:
        context, preemptor = self._context, eviction.preemptor
        victims = ", ".join(victim.full_name for victim in eviction.victims)
        logger.info("preempting %s on %s for %s", victims, eviction.node, preemptor.full_name)
        try:
            await evict(context, eviction)
        except RequestError as error:
            logger.warning("cannot preempt for %s: %s", preemptor.full_name, error)
            await self._fail(EvictionFailed, preemptor.uid, f"preemption: {error}")

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        """Ends the loop if a task has crashed, since it may have left a reservation behind."""
        self._tasks.remove(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, NotLeaderError):
            with suppress(asyncio.InvalidStateError):
                self._crash.set_exception(error)
            self._has_room.set()
            self._context.changed.set()
