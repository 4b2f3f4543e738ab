"""Fields that the cluster's release does not have yet."""

from collections.abc import Iterator

from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.subjects import Subject
from scheduler.model import features
from scheduler.model.release import REFERENCE, Release
from scheduler.model.selectors import NUMERIC_OPERATORS

_FIELDS = {"workloadRef": Release(1, 35), "schedulingGroup": Release(1, 36)}
_NUMERIC_TOLERATIONS = Release(1, 35)
_FEATURES = {
    features.RESTART_ALL_CONTAINERS: ("the action RestartAllContainers", Release(1, 35)),
    features.USER_NAMESPACE_ON_HOST_NETWORK: ("hostNetwork with hostUsers: false", Release(1, 35)),
    features.BIND_MOUNT_OPTIONS: ("bindMountOptions", Release(1, 37)),
}
_ASSUMED = f"lint assumes {REFERENCE}. If the cluster is newer, pass --kubernetes-version"


def newer_fields(subject: Subject, release: Release | None) -> Iterator[Note]:
    actual = f"the cluster runs {release}" if release else _ASSUMED
    for path, what, first in _uses(subject):
        if (release or REFERENCE) < first:
            yield Note("newer-field", True, path, f"{what} needs Kubernetes {first}, and {actual}")


def _uses(subject: Subject) -> Iterator[tuple[str, str, Release]]:
    for field, first in _FIELDS.items():
        if field in subject.spec:
            yield f"{subject.path}.{field}", "this field", first
    for i, toleration in enumerate(subject.spec.get("tolerations", ())):
        if (operator := toleration.get("operator")) in NUMERIC_OPERATORS:
            yield f"{subject.path}.tolerations[{i}].operator", operator, _NUMERIC_TOLERATIONS
    for feature in subject.pod.spec.features:
        yield subject.path, *_FEATURES[feature]
