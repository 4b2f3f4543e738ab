"""Which of the source's workloads are measured, beside which pods, and what that assumes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from scheduler.bench.rules.apps import App, read_apps
from scheduler.errors import InputError
from scheduler.model import kinds
from scheduler.model.groupings import Namespace
from scheduler.model.selectors import Labels, PodSelector, Selector
from scheduler.model.wording import listed
from scheduler.sim.objects import ObjectSet


class Study:
    def __init__(self, objects: ObjectSet, limit: int) -> None:
        self.not_measured: dict[str, str] = {}
        """By workload, the reason."""
        self.apps = read_apps(objects, self.not_measured)
        if not self.apps and not self.not_measured:
            raise InputError("the input holds no workload and no Pod")
        self.without_rules = [app.title for app in self.apps if not app.rules]
        self.subjects = self._choose([app for app in self.apps if app.rules], limit)
        used = [app.namespace for app in self.apps]
        used += (pod.namespace for pod in objects.of(kinds.POD))
        self.namespaces: dict[str, Labels] = {
            name: Namespace.implied(name).labels for name in dict.fromkeys(used)
        }
        self.namespaces |= {each.key: each.labels for each in objects.of(kinds.NAMESPACE)}
        self.stand_ins = {app: self._stand_in(app) for app in self.subjects if self._is_alone(app)}
        """Made-up pods, for each workload whose required affinity selects none in the source."""

    def selects(self, selector: PodSelector, app: App) -> bool:
        return selector.matches(app.labels, app.namespace, self.namespaces[app.namespace])

    def needed_by(self, subject: App) -> list[App]:
        """The other workloads that satisfy its required affinity."""
        if subject in self.stand_ins:
            return [self.stand_ins[subject]]
        return [app for app in self.apps if app is not subject and self._satisfies(app, subject)]

    def counted_by(self, subject: App) -> list[App]:
        """The remaining workloads that its rules select."""
        return [
            app
            for app in self.apps
            if app is not subject
            and not self._satisfies(app, subject)
            and any(self.selects(each, app) for each in subject.selectors)
        ]

    def warnings(self) -> Iterator[str]:
        for what in dict.fromkeys(each for app in self.subjects for each in app.left_out):
            titles = listed(app.title for app in self.subjects if what in app.left_out)
            effect = " Every node is open to them, which can overstate a rule's cost."
            yield f"The {what} of {titles} are left out.{effect * what.startswith('node')}"
        for subject in self.subjects:
            present = [*self.needed_by(subject), *self.apps]
            if subject in self.stand_ins:
                yield (
                    f"The required affinity of {subject.title} selects no pod in the input, so "
                    "pods that it selects were made up."
                )
            for selector, rule in zip(subject.selectors, subject.descriptions):
                if not any(self.selects(selector, app) for app in present):
                    yield f"{subject.title}: its {rule} selects no pod in the input."

    def _choose(self, apps: Sequence[App], limit: int) -> list[App]:
        """The largest workload of each form of rule first, then the second largest, and so on."""
        seen, turn = Counter[object](), dict[App, int]()
        for app in sorted(apps, key=lambda app: -app.replicas):
            turn[app] = seen[app.form]
            seen[app.form] += 1
        ordered = sorted(turn, key=turn.__getitem__)
        alike = {app.form: app for app in reversed(ordered[:limit])}
        for app in ordered[limit:]:
            like = (
                f"; its rules are like those of {alike[app.form].title}"
                if app.form in alike
                else ""
            )
            self.not_measured[app.title] = f"beyond --limit {limit}{like}"
        return ordered[:limit]

    def _satisfies(self, app: App, subject: App) -> bool:
        needed = subject.record.spec.affinity.required
        return needed is not None and all(self.selects(each, app) for each in needed.selectors)

    def _is_alone(self, subject: App) -> bool:
        return subject.record.spec.affinity.required is not None and not any(
            self._satisfies(app, subject) for app in self.apps
        )

    def _stand_in(self, subject: App) -> App:
        needed = subject.record.spec.affinity.required
        assert needed is not None
        namespace = self._namespace_for(needed.selectors, subject.namespace)
        labels = _labels_for([each.selector for each in needed.selectors])
        return App("", namespace, labels, {}, subject.replicas, subject.on_every_node)

    def _namespace_for(self, selectors: Sequence[PodSelector], own: str) -> str:
        """A namespace that they all cover, which is made up if need be."""
        for name in (own, *self.namespaces, *(n for s in selectors for n in sorted(s.namespaces))):
            labels = self.namespaces.get(name) or Namespace.implied(name).labels
            if all(each.covers(name, labels) for each in selectors):
                self.namespaces[name] = labels
                return name
        wanted = _labels_for([s.namespace_selector for s in selectors if s.namespace_selector])
        name = wanted.get("kubernetes.io/metadata.name", f"made-up-{len(self.namespaces)}")
        self.namespaces.setdefault(name, {**wanted, **Namespace.implied(name).labels})
        return name


def _labels_for(selectors: Sequence[Selector]) -> dict[str, str]:
    """Labels that match all the selectors, unless those contradict each other."""
    requirements = [each for selector in selectors for each in selector.requirements]
    labels = {}
    for key in {each.key for each in requirements if each.operator in ("In", "Exists")}:
        on_key = [each for each in requirements if each.key == key]
        for value in (*(value for each in on_key for value in each.values), "made-up"):
            if all(each.accepts(value) for each in on_key):
                labels[key] = value
                break
    return labels
