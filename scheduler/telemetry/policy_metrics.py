"""Which SchedulingPolicy is in force, which are refused, and how many pods each has placed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.engine.effects import Bind
from scheduler.framework.policy_resource import NAME_ANNOTATION, InForce, Ruling

_LABELS = ("profile", "policy")


class PolicyMetrics(Collector):
    def __init__(self) -> None:
        self._bound: Counter[tuple[str, str]] = Counter()
        self._generations: dict[tuple[str, str], int] = {}
        self._refused: dict[tuple[str, str], int] = {}

    def start(self, profile: str, policy: str = "") -> None:
        """Exports the counter at zero, so that `rate` misses none of its first pods."""
        self._bound[profile, policy] += 0

    def bound(self, bind: Bind) -> None:
        self._bound[bind.pod.spec.scheduler_name, bind.annotations.get(NAME_ANNOTATION, "")] += 1

    def show(self, in_force: Mapping[str, InForce], rulings: Iterable[Ruling]) -> None:
        self._generations = {
            (profile, each.name): each.revision.generation for profile, each in in_force.items()
        }
        self._refused = {
            (policy.spec.scheduler_name, policy.metadata.name): int(reason != "InForce")
            for policy, reason, _ in rulings
        }
        for labels in self._generations:
            self.start(*labels)

    def collect(self) -> Iterator[Metric]:
        for kind, name, description, values in (
            (CounterMetricFamily, "pods_bound", "Pods that a policy placed.", self._bound),
            (GaugeMetricFamily, "generation", "The generation in force.", self._generations),
            (GaugeMetricFamily, "refused", "1 while the latest generation is.", self._refused),
        ):
            family = kind(f"tessera_policy_{name}", description, labels=_LABELS)
            for labels, value in list(values.items()):
                family.add_metric(labels, value)
            yield family
