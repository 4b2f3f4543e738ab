"""Records of the objects that group pods: namespaces, Services, controllers and budgets."""

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.selectors import Labels, PodSelector, Selector


def key_of(metadata: wire.Metadata) -> str:
    return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name


class Namespace(Struct, frozen=True, gc=False):
    key: str
    labels: Labels

    @classmethod
    def implied(cls, name: str) -> "Namespace":
        """A namespace that pods name but the input lacks, with the label that every one has."""
        return cls(name, {"kubernetes.io/metadata.name": name})


class Service(Struct, frozen=True, gc=False):
    key: str
    pods: PodSelector


class ControllerSelector(Struct, frozen=True, gc=False):
    """The selector of a controller, by which default topology spreading groups its pods."""

    key: str
    selector: Selector


class Budget(Struct, frozen=True, gc=False):
    key: str
    pods: PodSelector
    disruptions_allowed: int
    already_disrupted: frozenset[str]


def read_namespace(namespace: wire.Object) -> Namespace:
    return Namespace(namespace.metadata.name, namespace.metadata.labels)


def read_service(service: wire.MapSelecting) -> Service:
    pods = PodSelector(
        Selector.of_labels(service.spec.selector), frozenset([service.metadata.namespace])
    )
    return Service(key_of(service.metadata), pods)


def read_replication_controller(controller: wire.MapSelecting) -> ControllerSelector:
    return ControllerSelector(
        key_of(controller.metadata), Selector.of_labels(controller.spec.selector)
    )


def read_workload(workload: wire.Selecting) -> ControllerSelector:
    selector = workload.spec.selector or wire.LabelSelector()
    return ControllerSelector(key_of(workload.metadata), Selector.read(selector))


def read_budget(budget: wire.Budget) -> Budget:
    return Budget(
        key_of(budget.metadata),
        PodSelector(Selector.read(budget.spec.selector), frozenset([budget.metadata.namespace])),
        budget.status.disruptions_allowed,
        frozenset(budget.status.disrupted_pods),
    )
