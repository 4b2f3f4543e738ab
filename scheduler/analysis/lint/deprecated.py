"""Well-known node labels and taints that Kubernetes has replaced."""

from collections.abc import Iterator

from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.subjects import Subject, Surroundings
from scheduler.model.migration import BETA_REGION, BETA_ZONE, REGION
from scheduler.model.node_rules import ZONE

_MASTER = "node-role.kubernetes.io/master"
REPLACED_BY = {
    BETA_ZONE: ZONE,
    BETA_REGION: REGION,
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    _MASTER: "node-role.kubernetes.io/control-plane",
}


def deprecated_labels(subject: Subject, around: Surroundings) -> Iterator[Note]:
    """Naming the old key beside the new one is how a chart serves old clusters too."""
    tolerations = enumerate(subject.spec.get("tolerations", ()))
    for uses in (
        [(each.requirement.key, each.path) for each in subject.node_clauses],
        [(rule.topology_key, f"{rule.path}.topologyKey") for rule in subject.pod_rules],
        [(each.get("key"), f"{subject.path}.tolerations[{i}].key") for i, each in tolerations],
    ):
        keys = {key for key, _ in uses}
        for key, path in uses:
            if key in REPLACED_BY and REPLACED_BY[key] not in keys:
                message = f"{key} is deprecated; use {REPLACED_BY[key]}"
                yield Note("deprecated-label", False, path, message)
