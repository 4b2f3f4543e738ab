"""Labels, taints and topology keys that look like typos of real ones."""

from collections.abc import Collection, Iterator

from scheduler.analysis.lint.deprecated import REPLACED_BY
from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.subjects import Clause, Subject, Surroundings
from scheduler.cluster.columns import MISSING
from scheduler.model.node_rules import HOSTNAME, NODE_NAME, ZONE
from scheduler.model.spelling import meant_by
from scheduler.model.wording import counted, listed

_WELL_KNOWN_VALUES = {
    "kubernetes.io/os": ("linux", "windows"),
    "kubernetes.io/arch": ("amd64", "arm64", "arm", "ppc64le", "s390x", "riscv64"),
}
_WELL_KNOWN = (
    *(HOSTNAME, ZONE, *_WELL_KNOWN_VALUES, "topology.kubernetes.io/region"),
    *("node.kubernetes.io/instance-type", "node-role.kubernetes.io/control-plane"),
)


def _meant_key(key: str, around: Surroundings, *, needed: bool) -> str | None:
    """The node label that `key` is a typo of. If the label is `needed`, a wrong prefix counts."""
    known = around.node_keys if around.nodes else _WELL_KNOWN
    if key in known or key == NODE_NAME or key in REPLACED_BY:
        return None
    prefix, _, name = key.rpartition("/")
    # Without nodes, only Kubernetes' own current prefixes are known not to have other names.
    is_ours = prefix.endswith(("kubernetes.io", "topology.k8s.io")) and "beta" not in prefix
    is_ours = is_ours and not prefix.startswith("node-role")
    ours_first = sorted(known, key=lambda each: (each not in _WELL_KNOWN, each))
    by_name = (each for each in ours_first if each.rpartition("/")[2] == name.lower())
    completed = (each for each in sorted(known) if each.startswith(key) and is_ours)
    return (
        next(completed, None)
        or meant_by(key, known)
        or (next(by_name, None) if needed and (around.nodes or is_ours) else None)
    )


def _meant_values(clause: Clause, known: Collection[str]) -> Iterator[tuple[str, str]]:
    # Real machine types are a letter apart: m5.large and m5.xlarge.
    is_machine_type = clause.requirement.key.endswith(("instance-type", "instance-size"))
    if clause.requirement.operator in ("In", "NotIn") and not is_machine_type:
        for value in clause.requirement.values:
            others = (each for each in known if each not in clause.requirement.values)
            if value not in known and (meant := meant_by(value, others)):
                yield value, meant


def _typo(path: str, what: str, written: str, meant: str) -> Note:
    return Note("misspelt-label", False, path, f"{what} {written}; did you mean {meant}?")


def node_labels(subject: Subject, around: Surroundings) -> Iterator[Note]:
    for clause in subject.node_clauses:
        key = clause.requirement.key
        if meant := _meant_key(key, around, needed=not clause.requirement.accepts(None)):
            what = "no node has the label" if around.nodes else "Kubernetes sets no label"
            yield _typo(clause.path, what, key, meant)
        known = around.node_values(key) if around.nodes else _WELL_KNOWN_VALUES.get(key, ())
        for value, meant in _meant_values(clause, known):
            what = "no node is named" if key == NODE_NAME else f"no node has {key} ="
            yield _typo(clause.path, what, value, meant)


def pod_labels(subject: Subject, around: Surroundings) -> Iterator[Note]:
    known = around.pods_by_label
    for rule in subject.pod_rules:
        for clause in rule.clauses:
            key = clause.requirement.key
            if key not in known and (meant := meant_by(key, known)):
                yield _typo(clause.path, "no pod has the label", key, meant)
            elif own := _own_label_with_that_value(clause, subject, around):
                yield _typo(clause.path, "no pod has", str(clause), own)
            for value, meant in _meant_values(clause, known.get(key, {})):
                yield _typo(clause.path, f"no pod has {key} =", value, meant)
        for field in ("matchLabelKeys", "mismatchLabelKeys"):
            for i, key in enumerate(rule.given.get(field, ())):
                if key not in subject.pod.labels and (meant := meant_by(key, subject.pod.labels)):
                    yield _typo(f"{rule.path}.{field}[{i}]", "the pod has no label", key, meant)


def _own_label_with_that_value(clause: Clause, subject: Subject, around: Surroundings) -> str:
    """As when a chart labels its pods `app.kubernetes.io/name`, and a rule asks for `app`."""
    key, values = clause.requirement.key, clause.requirement.values
    if clause.requirement.operator != "In" or around.pods_by_label.get(key, {}).keys() & values:
        return ""
    return next((f"{k}={v}" for k, v in subject.pod.labels.items() if v in values), "")


def taints(subject: Subject, around: Surroundings) -> Iterator[Note]:
    known = around.taint_values
    for i, toleration in enumerate(subject.spec.get("tolerations", ())):
        path = f"{subject.path}.tolerations[{i}]"
        key, value = toleration.get("key", ""), toleration.get("value", "")
        if key not in known and (meant := meant_by(key, known)):
            yield _typo(f"{path}.key", "no node has the taint", key, meant)
        elif value not in (values := known.get(key, set())) and (meant := meant_by(value, values)):
            yield _typo(f"{path}.value", f"no node has the taint {key} =", value, meant)


def topology_keys(subject: Subject, around: Surroundings) -> Iterator[Note]:
    for rule in subject.pod_rules:
        key, path = rule.topology_key, f"{rule.path}.topologyKey"
        if meant := _meant_key(key, around, needed=True):
            what = "no node has the label" if around.nodes else "Kubernetes sets no label"
            message = f"{what} {key}; did you mean {meant}?"
            yield Note("misspelt-topology-key", rule.required, path, message)
        elif around.nodes:
            allowed = around.open_to(subject.pod)
            lacking = allowed & (around.nodes.label(key).codes == MISSING)
            if lacking.any():
                names = around.names(lacking)
                keeps_out = rule.required and not (rule.term and rule.term.is_required_anti)
                effect = "the pod cannot go there" if keeps_out else "the rule does nothing there"
                message = (
                    f"{key} is missing from {len(names):,} of the "
                    f"{counted(int(allowed.sum()), 'node')} that the pod may use "
                    f"({listed(names)}), so {effect}"
                )
                everywhere = len(names) == allowed.sum()
                yield Note("missing-topology-key", rule.required and everywhere, path, message)
