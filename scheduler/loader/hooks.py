"""Helm's and Argo CD's hooks that installing or upgrading a chart does not run."""

from scheduler.loader.entries import Entry
from scheduler.model import wire

_NOT_AT_INSTALL = {
    "helm.sh/hook": {
        *("test", "test-success", "test-failure"),
        *("pre-delete", "post-delete", "pre-rollback", "post-rollback"),
    },
    "argocd.argoproj.io/hook": {"skip", "syncfail", "predelete", "postdelete"},
}
HOOK_ANNOTATIONS = tuple(_NOT_AT_INSTALL)


def is_idle_hook(entry: Entry) -> bool:
    """A hook that a cluster has stored did run."""
    if entry.stored:
        return False
    with entry.blamed():
        annotations = entry.view(wire.Object).metadata.annotations
    return any(
        {event.strip().lower() for event in annotations[key].split(",")} <= idle
        for key, idle in _NOT_AT_INSTALL.items()
        if key in annotations
    )
