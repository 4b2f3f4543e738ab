"""A pod's inter-pod affinity, anti-affinity and topology spread constraints."""

from functools import lru_cache

from msgspec import Struct, structs

from scheduler.model import wire
from scheduler.model.selectors import EVERYTHING, NOTHING, Labels, PodGroup, PodSelector, Selector
from scheduler.model.sharing import remembered


class AffinityTerm(Struct, frozen=True, cache_hash=True, gc=False):
    """One term of a pod's affinity or anti-affinity."""

    required: bool
    weight: int
    """Negative for anti-affinity. A required term weighs 1 or -1."""
    topology_key: str
    incoming_pods: PodSelector
    """What the term matches when it belongs to an existing pod."""
    existing_pods: PodGroup
    """What the term matches when it belongs to the incoming pod."""

    @property
    def is_required_anti(self) -> bool:
        return self.required and self.weight < 0


class PodAffinity(Struct, frozen=True, gc=False):
    terms: tuple[AffinityTerm, ...] = ()
    preferred: tuple[AffinityTerm, ...] = ()
    required_anti: tuple[AffinityTerm, ...] = ()
    required: PodGroup | None = None
    """Required affinity needs one pod that matches all its terms, so they form one group."""
    required_keys: tuple[str, ...] = ()


_NO_AFFINITY = PodAffinity()


def read_pod_affinity(affinity: wire.Affinity, namespace: str) -> PodAffinity:
    terms: list[AffinityTerm] = []
    for sign, rules in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        terms += (_read_term(term, namespace, sign, required=True) for term in rules.required)
        terms += (
            _read_term(term.pod_affinity_term, namespace, sign * term.weight, required=False)
            for term in rules.preferred
        )
    if not terms:
        return _NO_AFFINITY
    needed = [term for term in terms if term.required and not term.is_required_anti]
    selectors = tuple(dict.fromkeys(term.existing_pods.selectors[0] for term in needed))
    return PodAffinity(
        terms=tuple(terms),
        preferred=tuple(term for term in terms if not term.required),
        required_anti=tuple(term for term in terms if term.is_required_anti),
        required=PodGroup(selectors) if needed else None,
        required_keys=tuple(dict.fromkeys(term.topology_key for term in needed)),
    )


def _read_term(
    term: wire.PodAffinityTerm, namespace: str, weight: int, *, required: bool
) -> AffinityTerm:
    by_label = None if term.namespace_selector is None else Selector.read(term.namespace_selector)
    listed = term.namespaces or ((namespace,) if by_label is None else ())
    incoming_pods = existing_pods = PodSelector(
        Selector.read(term.label_selector), frozenset(listed), by_label
    )
    # kube-scheduler 1.34 also tries an incoming pod's namespace selector on an empty label set, so
    # one made only of NotIn and DoesNotExist reaches every namespace.
    if by_label is not None and by_label.matches({}):
        existing_pods = structs.replace(incoming_pods, namespace_selector=EVERYTHING)
    return AffinityTerm(
        required, weight, term.topology_key, incoming_pods, PodGroup((existing_pods,))
    )


def spread_selector(constraint: wire.SpreadConstraint, labels: Labels) -> Selector:
    """The constraint's selector with its `matchLabelKeys`, taken from the pod's current labels."""
    own = {key: labels[key] for key in constraint.match_label_keys if key in labels}
    return _merged_selector(constraint.label_selector, own)


@remembered
def _merged_selector(selector: wire.LabelSelector | None, labels: dict[str, str]) -> Selector:
    return Selector.read(selector) & Selector.of_labels(labels)


@lru_cache(maxsize=512)
def spread_group(selector: Selector, namespace: str) -> PodGroup:
    """The pods that a spread constraint counts: none that terminate, none for an empty selector."""
    pods = PodSelector(selector if selector.requirements else NOTHING, frozenset([namespace]))
    return PodGroup((pods,), with_terminating=False)
