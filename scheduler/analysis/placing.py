"""Places pods in the simulation as a question wants it: packed, strictly, or on new nodes too."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from scheduler.analysis.inquiry import Inquiry, extra_step
from scheduler.analysis.preferences import Preference, preferences_of
from scheduler.cluster.vectors import Numbers
from scheduler.engine.effects import Bind, Effect, Evict, Report
from scheduler.engine.waiting import likeness
from scheduler.framework.cycle import Decision
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Rejections
from scheduler.framework.profile import Profile, Step
from scheduler.framework.trial import Outcome
from scheduler.model.node_rules import SOFT_EFFECTS
from scheduler.model.pod import Pod
from scheduler.plugins.scheduling_gates import BLOCKED
from scheduler.sim.controllers.replacement import stays_with_its_node
from scheduler.sim.node_pools import Pool
from scheduler.sim.simulation import NOT_CREATED

Progress = Callable[[int, int], None]
"""Is told how many things are done, and of how many."""


def quietly(done: int, total: int) -> None:
    pass


def _busiest(pod: Pod, nodes: Nodes) -> Numbers:
    return nodes.requested["pods"]


_NOT_CREATED = "not created: "
_MOST_FAILURES_KEPT = 256
_SPARE_NODES_TRIED = 16
# One more pod outweighs every other score, so those only break ties.
_PACKING = extra_step("score", "Packing", _busiest, weight=10**9)


@dataclass
class Placer:
    """Says how to place pods, and holds what became of them, by their full names."""

    simulation: Inquiry
    preempt: bool = False
    pack: bool = False
    """Fill the nodes in use before an empty one, as a node autoscaler would have it."""
    strict: bool = False
    """Give up a preference only if no node, old or new, would do with it."""
    pools: Sequence[Pool] = ()
    """Where new nodes come from: the first pool that would do."""
    filters: tuple[Step, ...] = ()

    placed: dict[str, Pod] = field(default_factory=dict)
    pending: dict[str, tuple[Pod, str]] = field(default_factory=dict)
    not_created: dict[str, str] = field(default_factory=dict)
    """Why some of the pending pods do not even exist."""
    preempted: dict[str, str] = field(default_factory=dict)
    relaxed: dict[str, list[str]] = field(default_factory=dict)
    new_nodes: dict[str, list[str]] = field(default_factory=dict)
    """By pool."""

    _profiles: dict[str, Profile] = field(default_factory=dict)
    _failures: dict[Hashable, Decision] = field(default_factory=dict)
    _failures_state: Hashable = None

    def settle(self, pods: Iterable[Pod], progress: Progress = quietly) -> "Placer":
        """Pods that stay pending are tried once more at the end, so their messages are current."""
        simulation = self.simulation
        waiting = [*pods, *(pod for pod, _ in self.pending.values())]
        while waiting:
            for pod in waiting:
                self.pending[pod.full_name] = pod, BLOCKED
                simulation.submit(pod)
            failed = outdated = False
            for effect in simulation.settle(self.decide):
                self._note(effect)
                progress(len(self.placed), len(self.placed) + len(self.pending))
                outdated |= failed and isinstance(effect, Bind)
                failed |= isinstance(effect, Report)
            self._note_uncreated()
            waiting = [pod for pod, _ in self.pending.values()]
            for pod in waiting:
                simulation.withdraw(pod.uid)
            waiting = waiting if outdated else []
        return self

    def place(self, pod: Pod) -> str:
        """One attempt, ahead of any other pod. Returns why it failed, or ""."""
        effects = self.simulation.place(pod, self.decide)
        for bind in (each for each in effects if isinstance(each, Bind)):  # its gang's too
            self._note(bind)
        if placed := self.simulation.cluster.pods.get(pod.uid):
            self.placed[pod.full_name] = placed
            if not effects:
                self.simulation.warn("Pods that a plugin holds at permit count as placed.")
            return ""
        return next((_message(each) for each in effects if isinstance(each, Report)), BLOCKED)

    def decide(self, pod: Pod) -> Decision:
        """While nothing changes, a pod fails as it or its replica did before."""
        simulation, cluster = self.simulation, self.simulation.cluster
        state = simulation.revision, simulation.now, len(cluster.pods), len(cluster.nominated)
        if state != self._failures_state:
            self._failures, self._failures_state = {}, state
        if simulation.starts_as_a_gang(pod):
            simulation.note_caveat(pod)
            return self._decide_gang(pod)
        unique = pod.nominated_node or simulation.profile_of(pod).has_users_rules
        key = pod.uid if unique else likeness(pod)
        if failure := self._failures.get(key):
            return replace(failure, pod=pod)
        simulation.note_caveat(pod)
        decision = self._decide(pod)
        if decision.node is None and not decision.post_filter.victims:
            # With pools all are kept: a node that is tried wakes the pod, which must not try again.
            if not self.pools and len(self._failures) >= _MOST_FAILURES_KEPT:
                self._failures.clear()
            self._failures[key] = decision
        return decision

    def _decide(self, pod: Pod) -> Decision:
        engine, profile = self.simulation.engine, self._profile_of(pod)
        preferences, refusals = self._preferences_of(pod), list[str]()
        for given_up in range(len(preferences) + 1) if preferences or self.pools else ():
            holding = replace(_holding(profile, preferences[given_up:]), post_filters=())
            decision, refusals = engine.decide(pod, holding), []
            if decision.node or (decision := self._grow(pod, holding, refusals) or decision).node:
                if given_up:
                    self.relaxed[pod.full_name] = [each.text for each in preferences[:given_up]]
                return decision
        decision = engine.decide(pod, profile)
        decision.message = " ".join([decision.message, *refusals])
        return decision

    def _decide_gang(self, pod: Pod) -> Decision:
        engine, profile = self.simulation.engine, self._profile_of(pod)
        if self._preferences_of(pod):
            self.simulation.warn("The preferences of a gang's first members are only preferred.")
        for pool in self.pools:
            self._grow_for_gang(pod, replace(profile, post_filters=()), pool)
        return engine.decide(pod, profile)

    def _grow_for_gang(self, pod: Pod, profile: Profile, pool: Pool) -> None:
        """Adds as many nodes as let the whole gang start, or none."""
        simulation, added = self.simulation, list[str]()
        assert pod.spec.gang is not None
        needed = simulation.cluster.gangs.lacking(pod.spec.gang)
        with simulation.trial() as trial:
            plan, count = simulation.decide(pod, profile).gang, 1
            while plan and plan.outcome in (Outcome.WAIT, Outcome.KEEP):
                for _ in range(count):
                    added.append(self._add_node(pool, len(added)))
                fitting, plan = plan.fitting, simulation.decide(pod, profile).gang
                gain = plan.fitting - fitting if plan else 0
                # A new domain, or `minResources`, may take several nodes before any gain shows.
                if gain <= 0 and len(added) > needed + _SPARE_NODES_TRIED:
                    break
                count = max((needed - fitting - gain) * count // gain // 2, 1) if gain > 0 else 1
            trial.keep = bool(added and plan and plan.outcome is Outcome.START)
        if trial.keep:
            self.new_nodes.setdefault(pool.name, []).extend(added)

    def _add_node(self, pool: Pool, on_trial: int = 0) -> str:
        earlier = len(self.new_nodes.get(pool.name, ())) + on_trial
        name, daemons = pool.add_node(self.simulation, earlier)
        for daemon in in_turn(daemons):
            Placer(self.simulation).place(daemon)
        return name

    def _note_uncreated(self) -> None:
        self.not_created = {}
        for pod in self.simulation.uncreated.values():
            why = self.not_created[pod.full_name] = self.simulation.why_not_created(pod)
            self.pending[pod.full_name] = pod, _NOT_CREATED + why

    def _note(self, effect: Effect) -> None:
        match effect:
            case Bind(pod=pod, node=node):
                self.placed[pod.full_name] = pod.placed_on(node)
                self.pending.pop(pod.full_name, None)
                self.simulation.note_fit(pod)
            case Report(pod=pod, message=message, nominated_node=node):
                self.pending[pod.full_name] = structs.replace(pod, nominated_node=node), message
            case Evict(preemptor=preemptor, victims=victims):
                for victim in victims:
                    self.preempted[victim.full_name] = preemptor.full_name
                    self.placed.pop(victim.full_name, None)

    def _profile_of(self, pod: Pod) -> Profile:
        own, scheduler = self.simulation.profile_of(pod), pod.spec.scheduler_name
        if scheduler not in self._profiles:
            self._profiles[scheduler] = replace(
                own,
                filters=own.filters + self.filters,
                scorers=(*own.scorers, _PACKING) if self.pack else own.scorers,
                post_filters=own.post_filters if self.preempt else (),
            )
        return self._profiles[scheduler]

    def _preferences_of(self, pod: Pod) -> list[Preference]:
        if not self.strict or stays_with_its_node(pod):
            return []
        tainted = self.simulation.cluster.nodes.untolerated(pod.spec.tolerations, SOFT_EFFECTS)
        soft_taints = tainted is not None or any(
            taint.effect in SOFT_EFFECTS for pool in self.pools for taint in pool.template.taints
        )
        return preferences_of(pod, soft_taints=soft_taints)

    def _grow(self, pod: Pod, profile: Profile, refusals: list[str]) -> Decision | None:
        """Adds a node of the first pool whose node would take the pod."""
        simulation = self.simulation
        for pool in () if stays_with_its_node(pod) else self.pools:
            with simulation.trial() as trial:
                name = self._add_node(pool)
                decision = simulation.engine.decide(pod, profile)
                trial.keep = decision.node is not None
                if not trial.keep and (reasons := _reasons_at(name, decision)):
                    refusals.append(f"A new node of {pool.name}: {', '.join(reasons)}.")
            if trial.keep:
                self.new_nodes.setdefault(pool.name, []).append(name)
                return decision
        return None


def in_turn(pods: Iterable[Pod]) -> list[Pod]:
    """As the queue would: by priority. A node's daemons are there before other pods arrive."""
    return sorted(pods, key=lambda pod: (-pod.priority, not stays_with_its_node(pod)))


def largest_first(pods: Iterable[Pod]) -> list[Pod]:
    """Within each priority. Small pods fill gaps, and large ones need them left open."""
    return sorted(
        pods, key=lambda p: (-p.priority, -p.requests["cpu"], -p.requests["memory"], p.full_name)
    )


def _message(report: Report) -> str:
    return _NOT_CREATED * (report.reason == NOT_CREATED) + report.message


def _reasons_at(node: str, decision: Decision) -> list[str]:
    row = decision.nodes.cluster.nodes.row_of[node]
    reasons = decision.verdict.reasons() if decision.verdict else ()
    return [reason.text for reason in reasons if reason.nodes[row]]


def _holding(profile: Profile, preferences: Sequence[Preference]) -> Profile:
    if not preferences:
        return profile

    def unmet(pod: Pod, nodes: Nodes) -> Rejections:
        return ((each.text, each.unmet(nodes)) for each in preferences)

    return replace(profile, filters=(*profile.filters, extra_step("filter", "Preferences", unmet)))
