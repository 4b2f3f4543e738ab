"""Whether the pods that required affinity asks for exist."""

from collections.abc import Iterator

from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.logic import clashing
from scheduler.analysis.lint.subjects import PodRule, Subject, Surroundings
from scheduler.model.wording import listed

_ONE_POD = (
    "required podAffinity needs one pod that matches every term, not a pod for each. Keep one term "
    "required and make the others preferred"
)


def missing_targets(subject: Subject, around: Surroundings) -> Iterator[Note]:
    needed = [
        rule
        for rule in subject.pod_rules
        if rule.is_required_affinity
        and "labelSelector" in rule.given
        and not clashing(rule.clauses)
    ]
    if not needed:
        return
    path = needed[0].path.removesuffix("[0]")
    unmatched = [rule for rule in needed if not any(around.matching(rule.pods))]
    if clash := clashing([clause for rule in needed for clause in rule.clauses]):
        message = f"no pod can have {' and '.join(map(str, clash))}: {_ONE_POD}"
        yield Note("split-affinity", True, path, message)
    elif not unmatched and not any(
        all(around.matches(rule.pods, pod) for rule in needed)
        for pod in around.matching(needed[0].pods)
    ):
        yield Note("split-affinity", True, path, f"each term matches other pods: {_ONE_POD}")
    for rule in unmatched:
        yield from _unmatched(rule, around)


def _unmatched(rule: PodRule, around: Surroundings) -> Iterator[Note]:
    """Reports a term that matches no pod, unless that pod may be in a file that was not given."""
    wanted = " and ".join(map(str, rule.clauses)) or "any labels"
    if elsewhere := sorted({pod.namespace for pod in around.labelled(rule.pods.selector)}):
        message = f"the pods with {wanted} are in {listed(elsewhere)}, where the term does not look"
        yield Note("no-matching-pod", False, rule.path, message)
    elif around.cluster.pods:
        yield Note("no-matching-pod", False, rule.path, f"no pod or template has {wanted}")
