"""Prometheus metrics: kube-scheduler's names and bucket edges, with finer edges below."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind
from scheduler.engine.observer import RULE_CLASSES, Observer, rule_class
from scheduler.engine.queue import State
from scheduler.framework.cycle import SCHEDULER_ERROR, Decision
from scheduler.framework.profile import Profile
from scheduler.framework.running import Timings
from scheduler.telemetry.histograms import Histogram, Series
from scheduler.telemetry.plugin_metrics import PluginMetrics
from scheduler.telemetry.policy_metrics import PolicyMetrics

_FINE_EDGES = (1e-5, 2.5e-5, 5e-5, 1e-4, 1.5e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3)
_MAX_ATTEMPTS_LABEL = 15


def _edges(first: float, factor: float, count: int) -> list[float]:
    """Bucket edges, multiplied step by step as in Go so that the `le` labels are the same."""
    edges = [first]
    while len(edges) < count:
        edges.append(edges[-1] * factor)
    return [edge for edge in _FINE_EDGES if edge < first < 1] + edges


ATTEMPT_EDGES = _edges(0.001, 2, 15)
_PHASE_EDGES = _edges(0.0001, 2, 12)


class Metrics(Observer):
    now = staticmethod(time.perf_counter)

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        histogram, counter = self._histogram, self._counter
        self._attempt = histogram(
            "scheduler_scheduling_attempt_duration_seconds{result,profile}",
            "A decision and its binding.",
            ATTEMPT_EDGES,
        )
        self._algorithm = histogram(
            "scheduler_scheduling_algorithm_duration_seconds", "A decision.", ATTEMPT_EDGES
        )()
        self._until_bound = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds{attempts}",
            "From a pod's first attempt to its binding.",
            _edges(0.01, 2, 20),
        )
        by_point = Histogram(
            "scheduler_framework_extension_point_duration_seconds",
            "All the plugins of one extension point, for one pod.",
            ["extension_point", "status", "profile"],
            _PHASE_EDGES,
        )
        by_plugin = Histogram(
            "scheduler_plugin_execution_duration_seconds",
            "One plugin, for one pod and every node. Measured in every cycle.",
            ["plugin", "extension_point", "status"],
            _edges(0.00001, 1.5, 20),
        )
        self._plugin_errors = Counter(
            "tessera_plugin_errors_total",
            "Calls of a plugin that failed.",
            ["plugin", "extension_point"],
            registry=None,
        )
        self._point, self._plugin = by_point.labels, by_plugin.labels
        self.plugins = PluginMetrics(by_plugin, by_point, self._plugin_errors)
        self.registry.register(self.plugins)
        self._permit_wait = histogram(
            "scheduler_permit_wait_duration_seconds{result}",
            "A reserved pod's wait for its permit.",
            ATTEMPT_EDGES,
        )
        self._attempts_per_pod = histogram(
            "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took.", _edges(1, 2, 5)
        )()
        self._victims = histogram(
            "scheduler_preemption_victims", "Pods chosen by one preemption.", _edges(1, 2, 7)
        )()
        self.event_handling = histogram(
            "scheduler_event_handling_duration_seconds{event}",
            "Applying one object's change to the engine.",
            _PHASE_EDGES,
        )
        self._by_rule_class = histogram(
            "tessera_decision_duration_seconds{rule_class,profile}",
            "A decision, by the costliest kind of rule in it.",
            ATTEMPT_EDGES,
        )
        self._upkeep = histogram(
            "tessera_count_upkeep_duration_seconds",
            "Updating the counts for one pod that came or went.",
            [2.5e-6, 5e-6, *_PHASE_EDGES],
        )()
        self._build = histogram(
            "tessera_count_build_duration_seconds",
            "Building a count or label column on its first use. Part of that decision's time.",
            _PHASE_EDGES,
        )()
        self._attempts = counter(
            "scheduler_schedule_attempts_total{result,profile}", "Attempts to schedule a pod."
        )
        self._incoming = counter(
            "scheduler_queue_incoming_pods_total{queue,event}", "Pods that entered a queue."
        )
        self._preemptions = counter("scheduler_preemption_attempts_total", "Tries at preemption.")()
        self.conflicts = counter(
            "tessera_conflicts_total{rule}", "Pods that others placed in conflict with ours."
        )
        self.events_dropped = counter("tessera_events_dropped_total", "Events never written.")()
        self.leading = Gauge(
            "tessera_leader", "1 while this replica binds.", registry=self.registry
        )
        self.feed_age = Gauge(
            "tessera_feed_age_seconds",
            "Since a feed's last successful fetch, or since the start.",
            ["feed"],
            registry=self.registry,
        )
        self.fetches = histogram(
            "tessera_feed_fetch_duration_seconds{feed,result}", "A feed's fetch.", ATTEMPT_EDGES
        )
        self.policies = PolicyMetrics()
        self.registry.register(self.policies)

    def watch(self, engine: Engine) -> None:
        """Exports the engine's sizes, and its profiles' series from zero."""
        self.registry.register(_Sizes(engine))
        for profile in engine.config.profiles:
            self.policies.start(profile)
            for name in RULE_CLASSES:
                self._by_rule_class(name, profile)
            for result in ("scheduled", "unschedulable", "error"):
                self._attempts(result, profile)
                self._attempt(result, profile)

    def kept(self, seconds: float) -> None:
        self._upkeep.observe(seconds)

    def built(self, seconds: float) -> None:
        self._build.observe(seconds)

    def plugin_failed(self, plugin: str, point: str, cause: str) -> None:
        self._plugin_errors.labels(plugin, point).inc()

    def queued(self, queue: str, event: str) -> None:
        self._incoming(queue, event).inc()

    def decided(self, decision: Decision) -> None:
        profile = decision.profile.name
        self._algorithm.observe(decision.seconds)
        self._by_rule_class(rule_class(decision), profile).observe(decision.seconds)
        if decision.node is not None:
            self.plugins.add(decision.timings, profile)
        else:
            points = dict.fromkeys(step.hook.measured_as for step, _, _ in decision.timings)
            statuses = tuple((point, _status(decision, point)) for point in points)
            self.plugins.add(decision.timings, profile, statuses)
            self.refused(decision.profile, decision.reason, decision.seconds)
            if any(step.hook.name == "DefaultPreemption" for step, _, _ in decision.timings):
                self._preemptions.inc()
            if decision.post_filter.victims:
                self._victims.observe(len(decision.post_filter.victims))

    def ran(self, profile: Profile, timings: Timings) -> None:
        failures = ((s.hook.measured_as, status) for s, status, _ in timings if status != "Success")
        self.plugins.add(timings, profile.name, tuple(islice(failures, 1)))

    def waited(self, seconds: float, *, allowed: bool) -> None:
        self._permit_wait("Success" if allowed else "Unschedulable").observe(seconds)

    def refused(self, profile: Profile, reason: str, seconds: float) -> None:
        result = "error" if reason == SCHEDULER_ERROR else "unschedulable"
        self._attempted(result, profile.name, seconds)

    def bind_finished(self, bind: Bind, sent_at: float, now: float, *, bound: bool) -> None:
        """Observes the end of a binding cycle. The times are on the engine's clock."""
        profile, status = bind.pod.spec.scheduler_name, "Success" if bound else "Error"
        self._attempted("scheduled" if bound else "error", profile, now - bind.attempted_at)
        self._point("Bind", status, profile).observe(now - sent_at)
        self._plugin("DefaultBinder", "Bind", status).observe(now - sent_at)
        if bound:
            self.policies.bound(bind)
            self._attempts_per_pod.observe(bind.attempts)
            capped = bind.attempts >= _MAX_ATTEMPTS_LABEL
            label = f"{_MAX_ATTEMPTS_LABEL}+" if capped else str(bind.attempts)
            self._until_bound(label).observe(now - bind.first_attempt_at)

    def _attempted(self, result: str, profile: str, seconds: float) -> None:
        self._attempts(result, profile).inc()
        self._attempt(result, profile).observe(seconds)

    def _histogram(
        self, series: str, description: str, edges: list[float]
    ) -> Callable[..., Series]:
        """A function from label values to the series."""
        name, label_names = _parse(series)
        histogram = Histogram(name, description, label_names, edges)
        self.registry.register(histogram)
        return histogram.labels

    def _counter(self, series: str, description: str) -> Callable[..., Counter]:
        """A function from label values to the child. Finding one costs more than counting."""
        name, label_names = _parse(series)
        family = Counter(name, description, label_names, registry=self.registry)
        return cache(lambda *values: family.labels(*values) if values else family)


def _parse(series: str) -> tuple[str, list[str]]:
    name, _, labels = series.rstrip("}").partition("{")
    return name, labels.split(",") if labels else []


class _Sizes(Collector):
    """The engine's gauges. It runs on the thread of /metrics, so it only measures and copies."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        cluster, queue = self._engine.cluster, self._engine.queue
        entries = list(queue.entries.values())
        blocked = Tally(
            (plugin, entry.pod.spec.scheduler_name)
            for entry in entries
            if entry.state is State.UNSCHEDULABLE
            for plugin in {step.hook.name for step in entry.blocked_by}
        )
        cached = {
            "nodes": len(cluster.nodes),
            "pods": len(cluster.pods),
            "assumed_pods": sum(entry.pod.uid in cluster.pods for entry in entries),
            "counted_groups": len(cluster.groups),
            "carried_terms": len(cluster.carried.tallies),
        }
        for name, description, labels, values in (
            ("scheduler_pending_pods", "Pods in each queue.", ["queue"], queue.sizes()),
            ("scheduler_cache_size", "Entries in the cache.", ["type"], cached),
            (
                "scheduler_unschedulable_pods",
                "Pods that a plugin holds back.",
                ["plugin", "profile"],
                blocked,
            ),
        ):
            family = GaugeMetricFamily(name, description, labels=labels)
            for key, value in values.items():
                family.add_metric([key] if isinstance(key, str) else key, value)
            yield family


def _status(decision: Decision, point: str) -> str:
    """How an extension point ended, in a decision that found no node."""
    if point == "PostFilter" and decision.post_filter.victims:
        return "Success"
    if decision.reason == SCHEDULER_ERROR:
        return "Error" if point == decision.timings[-1][0].hook.measured_as else "Success"
    turned_away = decision.verdict is not None and decision.verdict.outright
    return "Success" if point == "PreFilter" and not turned_away else "Unschedulable"
