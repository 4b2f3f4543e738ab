"""The one offline driver of the engine. It plays the API server, controllers, kubelet and clock.

A trial records what it replaces and puts that back, so trying something costs as much as the
change, whatever the size of the cluster.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import structs

from scheduler.engine.core import Decide, Engine
from scheduler.engine.effects import Bind, Effect, Evict, ReleaseClaim, Report
from scheduler.engine.events import BindFailed, ObjectChanged
from scheduler.engine.observer import Observer
from scheduler.engine.queue import State
from scheduler.framework.binding_cycle import BindError, BindingCycle
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.running import PluginError, Timings
from scheduler.model import kinds
from scheduler.model.groupings import Namespace
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod
from scheduler.sim import provisioning
from scheduler.sim.admission.bounds import Request
from scheduler.sim.assumptions import Assumptions
from scheduler.sim.controllers.disruption import write_statuses
from scheduler.sim.controllers.ordering import OrderedSets
from scheduler.sim.controllers.replacement import comes_back, evict
from scheduler.sim.controllers.resource_claims import release_claims, with_claims
from scheduler.sim.controllers.successors import Successors
from scheduler.sim.feeds import SimulatedFeeds
from scheduler.sim.handle import SimulatedHandle, finish
from scheduler.sim.journal import Journal
from scheduler.sim.objects import ObjectSet

T = TypeVar("T")
Records = Iterable[tuple[Kind[Any], Any]]

# A cluster retries a failing pod, and replaces a preempted one, without end. A run must finish.
MOST_FAILURES = 3
MOST_REPLACEMENTS = 20
NOT_CREATED = "FailedCreate"


@dataclass
class Trial:
    replaced: list[tuple[Kind[Any], str, Any]] = field(default_factory=list)
    keep: bool = False


class Simulation:
    def __init__(
        self,
        config: Config,
        records: Records = (),
        *,
        seed: int = 0,
        observer: Observer | None = None,
        start: float = 0.0,
        every_pod: bool = True,
        controllers: bool = True,
        objects: ObjectSet | None = None,
    ) -> None:
        """`start` is the first reading of `nodes.now`.

        With `every_pod`, the first profile stands in for other schedulers. Without `controllers`,
        no claim is bound unless the scheduler asks for that, and no victim is replaced. `objects`
        are those of the records. Without them, a replacement is a copy and nothing is refused.
        """
        self.config, self.observer = config, observer or Observer()
        self.engine = Engine(config, seed, self.observer, every_pod=every_pod)
        self.cluster = self.engine.cluster
        self.cluster.clock, self.cluster.simulated = lambda: start + self.now, True
        self.now = 0.0
        """Seconds since the start."""
        self.seconds_per_step = 0.0
        self.revision = 0
        """Rises with each change to the objects, other than to pending pods."""
        self.unbound: list[Pod] = []
        """The pods that were added without a node, whether or not they have one by now."""
        self.ending: OrderedDict[str, Pod | None] = OrderedDict()
        """By UID, the pods that end when the scheduler is idle. None if no successor follows."""
        self.warnings = Assumptions()
        self.warn = self.warnings.add
        self.objects, self.journal = objects, Journal()
        self.bounds = objects.bounds.recorded_in(self.journal) if objects else None
        self.successors, self.ordered_sets = Successors(objects), OrderedSets(self)
        self.refused = dict(objects.refused) if objects else {}
        """By UID, why a pod cannot be created."""
        self.admitted: dict[str, Request] = {}
        """By UID, the replacements that count against quotas."""
        self.uncreated: dict[str, Pod] = {}
        """By UID, the submitted pods that are refused, or that their StatefulSet holds back."""
        self._controllers = self._releases_claims = controllers
        self._trials: list[Trial] = []
        self._feeds = SimulatedFeeds(self)
        self.add(records)
        if controllers:
            provisioning.bind_named_claims(self)
        if objects:
            write_statuses(self, objects)

    def add(self, records: Records) -> None:
        """Pods without a node are listed in `unbound`, and not yet given to the scheduler."""
        for kind, record in records:
            if kind is not kinds.POD:
                self.put(kind, record.key, record)
                continue
            self.need_namespace(record.namespace)
            if record.uid in self.refused:
                self.unbound.append(structs.replace(record, node_name=""))
                continue
            if record.node_name or record.nominated_node:
                self.put(kind, record.key, self.stamped(record))
                self.withdraw(record.uid)
            if not (record.node_name or record.finished or record.terminating):
                self.unbound.append(record)

    def need_namespace(self, name: str) -> None:
        if name not in self.cluster.objects[kinds.NAMESPACE]:
            self.put(kinds.NAMESPACE, name, Namespace.implied(name))

    def get(self, kind: Kind[R], key: str) -> R | None:
        """An object as the API server would have it."""
        record: Any
        if kind is kinds.POD:
            record = self.engine.pending(key) or self.cluster.pods.get(key)
        else:
            record = (
                self.cluster.node(key)
                if kind is kinds.NODE
                else self.cluster.objects[kind].get(key)
            )
        return record  # type: ignore[no-any-return]

    def put(self, kind: Kind[Any], key: str, record: Any) -> None:
        """Takes an object's new record, or None if it is gone."""
        if self._trials:
            old = self.cluster.pods.get(key) if kind is kinds.POD else None
            self._trials[-1].replaced.append((kind, key, old or self.get(kind, key)))
        self.revision += (
            kind is not kinds.POD or key in self.cluster.pods or bool(record and record.node_name)
        )
        ended = self.cluster.pods.get(key) if record is None and kind is kinds.POD else None
        self.engine.handle(ObjectChanged(self.now, kind, key, record))
        if ended and not ended.spec.plain and self._releases_claims:
            release_claims(self, key)

    def submit(self, pod: Pod) -> None:
        """Creates a pending pod, in place of any with its UID, or else lists it in `uncreated`."""
        if pod.uid in self.refused or not self.ordered_sets.may_create(pod):
            self.journal.put(self.uncreated, pod.uid, pod)
        else:
            self._create(pod)

    def why_not_created(self, pod: Pod) -> str:
        """Empty for a pod that exists."""
        if pod.uid in self.refused:
            return self.refused[pod.uid]
        before = self.ordered_sets.waits_for(pod) if pod.uid in self.uncreated else ""
        return before and f"its StatefulSet is OrderedReady, and waits for {before} to be Ready"

    def _create(self, pod: Pod) -> None:
        if pod.uid in self.uncreated:
            self.journal.put(self.uncreated, pod.uid, None)
        if self.engine.knows(kinds.POD, pod.uid):
            self.put(kinds.POD, pod.uid, None)
        self.need_namespace(pod.namespace)
        if pod.mounts and self._controllers:
            provisioning.bind_immediate_claims(self, pod)
        if pod.resource_claims and self._controllers:
            pod = with_claims(self, pod)
        self.put(kinds.POD, pod.uid, self.stamped(pod))

    def withdraw(self, uid: str) -> None:
        """The scheduler stops trying a pending pod. Room that is held for it stays held."""
        if self.engine.pending(uid):
            self.engine.set_aside(uid)
        elif uid in self.uncreated:
            self.journal.put(self.uncreated, uid, None)

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """Undoes the changes made inside, unless `keep` is set.

        A pod that is placed inside is only reserved, and users' pre-bind and post-bind hooks are
        not called for it: they act on the outside world, where nothing can be undone.
        """
        self._trials.append(trial := Trial())
        self.journal.begin()
        before = self.now, self.revision, self.engine.random.getstate()
        try:
            yield trial
        finally:
            self._trials.pop()
            self.journal.end(keep=trial.keep)
            if not trial.keep:
                self._undo(trial)
                self.now, self.revision, ties = before
                self.engine.random.setstate(ties)
                self._feeds.catch_up()
            elif self._trials:
                self._trials[-1].replaced += trial.replaced

    def run(self, decide: Decide | None = None) -> Iterator[Effect]:
        """Schedules until nothing more is due, and yields each effect once it is carried out."""
        return (each for each in self.stages(decide) if not isinstance(each, Decision))

    def stages(self, decide: Decide | None = None) -> Iterator[Effect | Decision]:
        """As `run`, and yields each decision for a node too, while the caller can still change it.

        A gang's members are not yielded, since the choice for one is not free of the others'.
        Victims are slow to end compared with a decision. So they end when the queue is empty, and
        their replacements come after that. So does the next pod of a StatefulSet.
        """
        engine, replacements, replaced = self.engine, list[Pod](), Counter[str]()
        while True:
            self.now += self.seconds_per_step
            if self.now >= self._feeds.next_due:
                self._feeds.catch_up()
            if isinstance(due := engine.next_pod(self.now), Pod):
                decision = decide(due) if decide else engine.decide(due, concluding=True)
                if decision.node is not None and decision.gang is None:
                    yield decision
                due = engine.conclude(decision, self.now)
            if due is not None:
                yield from self.carry_out(due)
            elif self.ending:
                uid, victim = self.ending.popitem(last=False)
                if victim and uid in self.cluster.pods and replaced[uid] < MOST_REPLACEMENTS:
                    replacements += evict(self, [victim])
                    replaced[uid] += 1
                    continue
                if replaced[uid] >= MOST_REPLACEMENTS:
                    self.warn("Some pods keep preempting each other. They are not replaced again.")
                self.put(kinds.POD, uid, None)
            elif replacements:
                for pod in replacements:
                    self.submit(pod)
                replacements.clear()
            elif not self._create_next_in_order():
                return

    def place(self, pod: Pod, decide: Decide | None = None) -> list[Effect]:
        """One attempt for one new pod, ahead of the queue. It is not tried again."""
        self.submit(pod)
        engine, effects = self.engine, list[Effect]()
        if refusal := self.why_not_created(pod):
            effects.append(Report(pod, NOT_CREATED, refusal, ""))
        elif engine.queue.entries[pod.uid].state is not State.GATED:
            taken = engine.take(pod.uid, self.now)
            if isinstance(taken, Pod):
                taken = engine.conclude((decide or engine.decide)(taken), self.now)
            effects += self.carry_out(taken)
        self.withdraw(pod.uid)
        return effects

    def settle(self, decide: Decide | None = None) -> Iterator[Effect]:
        return self.settling(lambda: self.run(decide))

    def settling(self, run: Callable[[], Iterator[T]], *, permits: bool = True) -> Iterator[T]:
        """Runs, and lets time pass for retries after a failure and for `permits` to run out."""
        engine, failures = self.engine, Counter[str]()
        while True:
            for effect in run():
                entry = isinstance(effect, Report) and engine.queue.entries.get(effect.pod.uid)
                if entry and entry.state is State.RETRYING:
                    failures[entry.pod.uid] += 1
                    if failures[entry.pod.uid] >= MOST_FAILURES:
                        self.withdraw(entry.pod.uid)
                yield effect
            deadline = engine.reservations.next_deadline() if permits else math.inf
            if (due := min(engine.queue.next_retry(), deadline)) == math.inf:
                break
            self.now = min(due, self._feeds.next_due)
        if engine.queue.next_alarm() < math.inf:
            self.warn("A plugin makes pods wait for a later time. They count as unplaced.")

    def advance(self, until: float) -> bool:
        """Lets time pass. Returns True if it stopped early, for a timer or a feed's next value.

        The safety net for unschedulable pods is no such timer: it waits for the next `run`.
        """
        queue, reservations = self.engine.queue, self.engine.reservations
        due = min(queue.next_retry(), queue.next_alarm(), reservations.next_deadline())
        due = min(due, self._feeds.next_due)
        self.now = max(self.now, min(due, until))
        return due < until

    def carry_out(self, effects: Iterable[Effect]) -> Iterator[Effect]:
        """A bind that fails gives the effects of its failure instead."""
        for effect in effects:
            if isinstance(effect, Bind) and (failure := self._bind(effect)):
                failed = BindFailed(self.now, effect.pod.uid, failure)
                yield from self.carry_out(self.engine.handle(failed))
                continue
            if isinstance(effect, ReleaseClaim):
                self.put(kinds.RESOURCE_CLAIM, effect.claim.key, effect.after)
            for victim in effect.victims if isinstance(effect, Evict) else ():
                self.ending.setdefault(victim.uid, victim if self._returns(victim) else None)
                ending = structs.replace(victim, terminating=True, preempted=True)
                self.put(kinds.POD, victim.uid, ending)
            yield effect

    def stamped(self, pod: Pod) -> Pod:
        """The pod, created now unless it says when."""
        return (
            pod if pod.created is not None else structs.replace(pod, created=self.cluster.clock())
        )

    def _returns(self, victim: Pod) -> bool:
        return self._controllers and comes_back(victim)

    def _create_next_in_order(self) -> bool:
        due = [self.uncreated[uid] for uid in self.ordered_sets.due() if uid in self.uncreated]
        for pod in due:
            if pod.uid not in self.refused and self.ordered_sets.may_create(pod):
                self._create(pod)
        return bool(due)

    def _bind(self, bind: Bind) -> str:
        """Returns why it failed, or ""."""
        pod, hooks = bind.pod, bind.hooks
        if hooks and self._trials:
            hooks = self._without_users_hooks(hooks)
        if hooks and (failure := self._pre_bind(hooks)):
            return failure
        if not self._trials:
            started = structs.replace(pod, node_name=bind.node, start_time=self.cluster.clock())
            self.put(kinds.POD, pod.uid, started)
        self.ordered_sets.bound(pod)
        if hooks and hooks.post_binds:
            for error in finish(hooks.post_bind(SimulatedHandle(self, pod), Timings())):
                self.observer.hook_failed(pod, error)
        return ""

    def _pre_bind(self, hooks: BindingCycle) -> str:
        try:
            finish(hooks.pre_bind(SimulatedHandle(self, hooks.pod), Timings()))
        except (BindError, PluginError) as error:
            if isinstance(error, PluginError):
                self.observer.hook_failed(hooks.pod, error)
            return str(error)
        return ""

    def _without_users_hooks(self, hooks: BindingCycle) -> BindingCycle:
        for step in (each for each in hooks.pre_binds if not each.builtin):
            self.warn(f"The pre_bind of {step.hook.name} is not called, and assumed to succeed.")
        return hooks._replace(pre_binds=[s for s in hooks.pre_binds if s.builtin], post_binds=())

    def _undo(self, trial: Trial) -> None:
        for kind, key, record in reversed(trial.replaced):
            pending = kind is kinds.POD and record is not None and not record.node_name
            if pending:  # so that its nomination is the record's again
                self.engine.handle(ObjectChanged(self.now, kind, key, None))
            self.engine.handle(ObjectChanged(self.now, kind, key, record))
            if pending:
                self.withdraw(key)
