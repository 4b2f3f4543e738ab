"""Placing many pods, each by a decision of the engine."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from scheduler.analysis.preferences import Preference, preferences_of
from scheduler.cluster.vectors import Numbers
from scheduler.engine.waiting import likeness
from scheduler.framework.cycle import Decision
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Rejections
from scheduler.framework.profile import Profile, Step
from scheduler.model import kinds
from scheduler.model.node_rules import SOFT_EFFECTS
from scheduler.model.pod import Pod
from scheduler.sim import provisioning
from scheduler.sim.node_pools import Pool
from scheduler.sim.simulation import GATED, Simulation, extra_step, stays_with_its_node

Progress = Callable[[int, int], None]
"""Is told how many things are done, and of how many."""


def quietly(done: int, total: int) -> None:
    pass


def _busiest(pod: Pod, nodes: Nodes) -> Numbers:
    return nodes.requested["pods"]


# One more pod outweighs every other score, so those only break ties.
_PACKING = extra_step("score", "Packing", _busiest, weight=10**9)


@dataclass
class Placer:
    """Says how to place pods, and holds what became of them, by their full names."""

    simulation: Simulation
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
    preempted: dict[str, str] = field(default_factory=dict)
    relaxed: dict[str, list[str]] = field(default_factory=dict)
    new_nodes: dict[str, list[str]] = field(default_factory=dict)
    """By pool."""

    _victims: list[Pod] = field(default_factory=list)
    _profiles: dict[str, Profile] = field(default_factory=dict)

    def settle(self, pods: Iterable[Pod], progress: Progress = quietly) -> "Placer":
        """One pod may let another in, so those that fail are tried until nothing changes."""
        waiting = deque([*pods, *(pod for pod, _ in self.pending.values())])
        changed = True
        while changed:
            changed = False
            self.pending.clear()
            refused: dict[Hashable, str] = {}
            while waiting:
                progress(len(self.placed), len(self.placed) + len(self.pending) + len(waiting))
                pod = waiting.popleft()
                custom = self.simulation.has_custom_filters(pod)
                key = pod.uid if custom or pod.nominated_node else likeness(pod)
                if message := refused.get(key) or self.place(pod):
                    refused[key] = message
                    self.pending[pod.full_name] = pod, message
                else:
                    changed = True
                    refused.clear()
                    waiting += self._victims
                    self._victims.clear()
            waiting += (pod for pod, _ in self.pending.values())
        return self

    def place(self, pod: Pod) -> str:
        """Returns why the pod stays pending, or "" once it is bound."""
        simulation = self.simulation
        if simulation.is_gated(pod):
            return GATED
        if pod.mounts:
            provisioning.bind_early_claims(simulation, pod)
        profile, preferences = self._profile_of(pod), self._preferences_of(pod)
        for given_up in range(len(preferences) + 1):
            holding = _holding(profile, preferences[given_up:])
            decision = simulation.decide(pod, holding)
            refusals: list[str] = []
            if self._bind(decision) or self._grow(pod, holding, refusals):
                if given_up:
                    self.relaxed[pod.full_name] = [each.text for each in preferences[:given_up]]
                return ""
        if self.preempt:
            post_filters = simulation.profile_of(pod).post_filters
            decision = simulation.decide(pod, replace(profile, post_filters=post_filters))
            if decision.post_filter.victims and self._evict_for(decision):
                return ""
        return " ".join([decision.message, *refusals])

    def _profile_of(self, pod: Pod) -> Profile:
        own = self.simulation.profile_of(pod)
        if own.name not in self._profiles:
            self._profiles[own.name] = replace(
                own,
                filters=own.filters + self.filters,
                scorers=(*own.scorers, _PACKING) if self.pack else own.scorers,
                post_filters=(),
            )
        return self._profiles[own.name]

    def _preferences_of(self, pod: Pod) -> list[Preference]:
        if not self.strict or stays_with_its_node(pod):
            return []
        tainted = self.simulation.cluster.nodes.untolerated(pod.spec.tolerations, SOFT_EFFECTS)
        soft_taints = tainted is not None or any(
            taint.effect in SOFT_EFFECTS for pool in self.pools for taint in pool.template.taints
        )
        return preferences_of(pod, soft_taints=soft_taints)

    def _bind(self, decision: Decision) -> bool:
        node = self.simulation.cluster.node(decision.node or "")
        if node is None:
            return False
        for plugin, failure in decision.scores.failures.items() if decision.scores else ():
            self.simulation.warn(f"Scorer {plugin} failed and was left out: {failure}")
        bound = decision.pod.annotated(decision.annotations).placed_on(node.name)
        self.placed[bound.full_name] = bound
        self.simulation.put(kinds.POD, bound.uid, bound)
        provisioning.bind_chosen(self.simulation, decision.volumes, node)
        return True

    def _grow(self, pod: Pod, profile: Profile, refusals: list[str]) -> bool:
        for pool in () if stays_with_its_node(pod) else self.pools:
            with self.simulation.trial() as trial:
                name, daemons = pool.add_node(
                    self.simulation, len(self.new_nodes.get(pool.name, ()))
                )
                Placer(self.simulation).settle(daemons)
                decision = self.simulation.decide(pod, profile)
                trial.keep = self._bind(decision)
                if not trial.keep and (reasons := _reasons_at(name, decision)):
                    refusals.append(f"A new node of {pool.name}: {', '.join(reasons)}.")
            if trial.keep:
                self.new_nodes.setdefault(pool.name, []).append(name)
                return True
        return False

    def _evict_for(self, decision: Decision) -> bool:
        pod, remedy = decision.pod, decision.post_filter
        with self.simulation.trial() as trial:
            replacements = [evict(self.simulation, victim) for victim in remedy.victims]
            nominee = structs.replace(pod, nominated_node=remedy.nominated_node)
            trial.keep = self._bind(self.simulation.decide(nominee, self._profile_of(pod)))
        for victim, replacement in zip(remedy.victims, replacements) if trial.keep else ():
            self.preempted[victim.full_name] = pod.full_name
            self.placed.pop(victim.full_name, None)
            # A daemon's replacement waits for the same node.
            if victim.spec.controller and (is_replaced(victim) or victim.spec.named_nodes):
                self._victims.append(replacement)
        return trial.keep


def evict(simulation: Simulation, pod: Pod) -> Pod:
    """Takes a pod off its node. Returns its replacement, which goes by the same name."""
    simulation.put(kinds.POD, pod.uid, None)
    if pod.mounts:
        provisioning.renew_ephemeral_claims(simulation, pod)
    return structs.replace(pod, node_name="", nominated_node="", terminating=False, start_time=None)


def is_replaced(pod: Pod) -> bool:
    """Whether a bound pod will need another node. One that is ending has its successor already."""
    owner = pod.spec.controller
    waits = owner is not None and owner.kind == "StatefulSet"
    return not stays_with_its_node(pod) and (waits or not pod.terminating)


def in_turn(pods: Iterable[Pod]) -> list[Pod]:
    """As the queue would: by priority. A node's daemons are there before other pods arrive."""
    return sorted(pods, key=lambda pod: (-pod.priority, not stays_with_its_node(pod)))


def largest_first(pods: Iterable[Pod]) -> list[Pod]:
    """Within each priority. Small pods fill gaps, and large ones need them left open."""
    return sorted(
        pods, key=lambda p: (-p.priority, -p.requests["cpu"], -p.requests["memory"], p.full_name)
    )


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
