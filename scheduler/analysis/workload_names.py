"""Finds a workload that is named as in kubectl, such as `deploy/web`."""

from scheduler.analysis import phrases
from scheduler.errors import InputError
from scheduler.loader.schema.input_kinds import READ_KINDS, WORKLOAD_KINDS
from scheduler.loader.templates import Workload
from scheduler.model.wording import listed
from scheduler.sim.objects import ObjectSet

_SHORT_NAMES = {
    "deploy": "Deployment",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
    "rs": "ReplicaSet",
    "rc": "ReplicationController",
    "cj": "CronJob",
    "po": "Pod",
}
_KINDS = _SHORT_NAMES | {
    word: kind
    for kind in (*WORKLOAD_KINDS, "Pod")
    for word in (kind.lower(), READ_KINDS[kind].resource)
}


def kind_in(text: str) -> str | None:
    """The kind that `KIND/NAME` starts with. It may have its group, as `deployment.apps` has."""
    prefix, slash, name = text.partition("/")
    word, _, group = prefix.lower().partition(".")
    is_name = slash and "/" not in name and group.removeprefix("v1.") in ("", "apps", "batch")
    return _KINDS.get(word) if is_name else None


def find_workload(objects: ObjectSet, text: str, namespace: str | None) -> Workload:
    """With no namespace, a name that only one workload has is found in any."""
    kind, name = kind_in(text) or "", text.partition("/")[2]
    if found := objects.entry(kind, namespace or "default", name):
        return Workload(found)
    others = objects.entries(kind)
    namesakes = [each for each in others if each.name == name]
    if len(namesakes) == 1 and not namespace:
        return Workload(namesakes[0])
    hint = phrases.hint(name, [each.name for each in others])
    if namesakes:
        hint = f"; it is in {listed(each.namespace for each in namesakes)}, so pass -n"
    raise InputError(f"there is no {kind} {namespace or 'default'}/{name}{hint}")
