"""Disruption budgets that block every drain, or protect nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.subjects import Subject, Surroundings
from scheduler.loader.autoscalers import autoscalers_among
from scheduler.loader.entries import Entry
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector
from scheduler.model.spelling import meant_by
from scheduler.model.wording import counted, listed
from scheduler.sim.controllers.disruption import (
    Coverage,
    desired_healthy,
    spec_of,
    unscalable_owner,
)
from scheduler.sim.objects import ObjectSet


class BudgetRules:
    def __init__(
        self, objects: ObjectSet, subjects: Sequence[Subject], around: Surroundings
    ) -> None:
        self._objects, self._around = objects, around
        self._autoscalers = autoscalers_among(objects.entries(*READ_KINDS))
        coverage = Coverage(around.cluster.objects)
        self._templates: defaultdict[str, list[Subject]] = defaultdict(list)
        self._overlaps: defaultdict[str, set[str]] = defaultdict(set)
        for subject in (each for each in subjects if each.replicas):
            for key in (keys := coverage.of(subject.pod)):
                self._templates[key].append(subject)
                self._overlaps[key].update(keys)
        self._pods = coverage.by_budget(objects.of(kinds.POD))
        for key, pods in self._pods.items():
            self._overlaps[key].update(other for pod in pods for other in coverage.of(pod))

    def notes(self, budget: Entry) -> Iterator[Note]:
        key = f"{budget.namespace}/{budget.name}"
        templates, pods = self._templates[key], self._pods[key]
        if not templates and not pods:
            message = f"no pod or template in {budget.namespace} matches{self._hint(budget)}"
            yield Note("budget-selects-nothing", False, "spec.selector", message)
            return
        if others := sorted(self._overlaps[key] - {key}):
            message = f"its pods are also under {listed(others)}, and eviction refuses such a pod"
            yield Note("overlapping-budgets", False, "spec.selector", message)
        if why := self._why_blocking(budget, templates, pods):
            field = "minAvailable" if spec_of(budget).max_unavailable is None else "maxUnavailable"
            message = f"{why}. No healthy pod can be evicted, so every drain of their nodes hangs"
            yield Note("budget-blocks-drain", False, f"spec.{field}", message)

    def _why_blocking(self, budget: Entry, templates: list[Subject], pods: list[Pod]) -> str:
        spec = spec_of(budget)
        if spec.needs_scale:
            if fault := unscalable_owner([*(each.pod for each in templates), *pods]):
                return fault
            if not templates and not any(pod.spec.controller for pod in pods):
                return "its pods have no controller, so only a whole minAvailable can be counted"
        sized = [each for each in templates if each.entry.kind not in ("DaemonSet", "CronJob")]
        keys = {each.entry.key for each in sized}
        others = sum(
            not (pod.finished or pod.terminating)
            and keys.isdisjoint(self._objects.ownership.owners_of(pod))
            for pod in pods
        )
        expected = others + sum(each.replicas.workload.replicas for each in sized if each.replicas)
        if not expected or (len(sized) < len(templates) and not others):
            return ""
        desired = desired_healthy(budget, expected)
        if desired is None:
            return "it has neither minAvailable nor maxUnavailable"
        scaled = " at their autoscaler's present count" * bool(keys & self._autoscalers.keys())
        return f"it requires {desired} of {counted(expected, 'pod')}{scaled}" * (
            desired >= expected
        )

    def _hint(self, budget: Entry) -> str:
        selector: Selector = self._objects.record(budget).pods.selector
        if elsewhere := sorted({pod.namespace for pod in self._around.labelled(selector)}):
            return f"; such pods are in {listed(elsewhere)}"
        for each in selector.requirements:
            known = self._around.pods_by_label.get(each.key, {})
            for value in (value for value in each.values if value not in known):
                if meant := meant_by(value, known):
                    return f"; did you mean {each.key}={meant}?"
        return ""
