"""Describes rejections by inter-pod affinity and topology spread, naming the existing pods."""

from collections.abc import Callable, Iterator
from functools import partial

from scheduler.analysis import phrases
from scheduler.analysis.why.case import Case, Describer, Evidence, arguments_of
from scheduler.cluster.vectors import Mask
from scheduler.cluster.view import TallyView
from scheduler.framework.nodes import Nodes
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.wording import counted
from scheduler.plugins import inter_pod_affinity, pod_topology_spread


def pods_behind(tally: TallyView, nodes: Nodes, counts: Callable[[Pod], bool]) -> Iterator[Pod]:
    for name in sorted(nodes.names[tally.rows]):
        yield from sorted(filter(counts, nodes.cluster.pods_on(name)), key=lambda p: p.full_name)


def existing_anti_affinity(nodes: Nodes) -> list[tuple[AffinityTerm, TallyView]]:
    required_anti = ((term, tally) for term, tally in nodes.terms_acting() if term.is_required_anti)
    return sorted(required_anti, key=lambda pair: (-len(pair[1]), phrases.term(pair[0], "")))


def carries(term: AffinityTerm, pod: Pod) -> bool:
    return term in pod.spec.affinity.required_anti


def _spread(case: Case) -> Iterator[Evidence]:
    def level(skew: pod_topology_spread.Skew, row: int) -> str:
        constraint = skew.rule.constraint
        key = constraint.topology_key
        if not case.nodes.codes(key)[row]:
            return case.value(key, row)
        count = counted(int(skew.totals[case.nodes.codes(key)[row]]), "matching pod")
        where = "it" if case.is_one_node(key) else case.value(key, row)
        if len(skew.levels) < constraint.min_domains:
            return f"{where} has {count}, and only {len(skew.levels)} domains are eligible"
        return f"{where} has {count}, and the emptiest domain {skew.floor:.0f}"

    arguments = arguments_of(case.step)
    pairs = case.step.call(case.pod, case.nodes)
    # The filter yields one of these for each constraint, in their order.
    skewed = (mask for reason, mask in pairs if reason == pod_topology_spread.TOO_SKEWED)
    for skew, mask in zip(pod_topology_spread.skews(case.pod, case.nodes, **arguments), skewed):
        constraint = skew.rule.constraint
        yield Evidence(
            phrases.spread(constraint),
            mask | ~case.nodes.has_label(constraint.topology_key),
            partial(level, skew),
            next((rule.field for rule in case.rules if rule.content == constraint), None),
        )


def _other_pods(case: Case) -> Iterator[Evidence]:
    nodes, groups = case.nodes, case.nodes.cluster.groups
    own = [(rule, rule.content) for rule in case.rules if isinstance(rule.content, AffinityTerm)]
    alone = case.rejected_for(inter_pod_affinity.AFFINITY_UNMET)
    for rule, term in own:
        key, required = term.topology_key, case.pod.spec.affinity.required
        if term.is_required_anti:
            tally, counts = (
                groups.tally(term.existing_pods),
                partial(groups.includes, term.existing_pods),
            )
            found = _blockers(case, tally, key, counts)
            yield Evidence(rule.text, nodes.occupied([tally], key), found, rule.field)
        elif required is not None:
            lacking = alone & ~nodes.has_member(required, key)
            found = partial(_no_matching_pod, case, key, nodes.has_member(term.existing_pods, key))
            yield Evidence(rule.text, lacking, found, rule.field)
    for term, tally in existing_anti_affinity(nodes):
        opposed = nodes.occupied([tally], term.topology_key)
        if carries(term, case.pod):  # a replica's term is the pod's own, reported above
            opposed &= ~nodes.has_member(term.existing_pods, term.topology_key)
        yield Evidence(
            f"a running pod's {phrases.term(term, case.pod.namespace).removeprefix('pod ')}",
            opposed,
            _blockers(case, tally, term.topology_key, partial(carries, term)),
        )


def _no_matching_pod(case: Case, key: str, has_own_match: Mask, row: int) -> str:
    if not case.nodes.codes(key)[row]:
        return case.value(key, row)
    where = "on the node" if case.is_one_node(key) else f"in {case.value(key, row)}"
    if has_own_match[row]:
        return f"no one pod {where} matches all the affinity terms"
    return f"no such pod {where}"


def _blockers(
    case: Case, tally: TallyView, key: str, counts: Callable[[Pod], bool]
) -> Callable[[int], str]:
    table = case.nodes.cluster.nodes
    codes, by_domain = case.nodes.codes(key), dict[int, list[Pod]]()
    for pod in pods_behind(tally, case.nodes, counts):
        by_domain.setdefault(codes.item(table.row_of[pod.node_name]), []).append(pod)

    def found(row: int) -> str:
        first, *others = by_domain[codes.item(row)]
        where = (
            "there" if case.is_one_node(key) else f"on {first.node_name}, in {case.value(key, row)}"
        )
        return f"{first.full_name} runs {where}" + (f", with {len(others)} more" if others else "")

    return found


DESCRIBERS: dict[str, Describer] = {
    pod_topology_spread.NAME: _spread,
    inter_pod_affinity.NAME: _other_pods,
}
