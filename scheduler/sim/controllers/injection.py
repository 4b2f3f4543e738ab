"""The containers that a mutating webhook has added to a workload's pods, and would add again."""

from scheduler.loader.entries import Object
from scheduler.loader.templates import Workload
from scheduler.model.pod import Pod
from scheduler.sim.objects import ObjectSet

_FIELDS = ("initContainers", "containers")


def injected_containers(objects: ObjectSet, pod: Pod) -> dict[str, list[Object]]:
    """By field, those that the pod has and the stored template that it came from lacks."""
    keys = objects.ownership.owners_of(pod)
    owner, entry = keys and objects.given(*keys[0]), objects.given("Pod", pod.namespace, pod.name)
    if not (owner and owner.stored and entry and entry.stored):
        return {}
    workload = Workload(owner)
    revision, template = workload.fields.status.update_revision, workload.template["spec"]
    if not template or revision not in ("", pod.labels.get("controller-revision-hash")):
        return {}
    spec, names = entry.body.get("spec", {}), _names(template)
    extra = {f: [c for c in spec.get(f, ()) if c.get("name") not in names] for f in _FIELDS}
    return {field: containers for field, containers in extra.items() if containers}


def with_injected_containers(objects: ObjectSet, workload: Workload, spec: Object) -> Object:
    """The template's pod spec, with what was injected into one of the workload's pods."""
    pods, names = objects.ownership.pods.get(workload.entry.key), _names(spec)
    for field, extra in injected_containers(objects, pods[0]).items() if pods else ():
        new = [each for each in extra if each.get("name") not in names]
        spec = spec | {field: [*spec.get(field, ()), *new]}
    return spec


def shortfall(objects: ObjectSet, workload: Workload, new: Pod) -> str:
    """A warning if the workload's pods ask for more than a new one would, or ""."""
    pods = objects.ownership.pods.get(workload.entry.key, ())
    given = (pod for pod in pods if objects.given("Pod", pod.namespace, pod.name))
    if any(n > new.requests.get(name, 0) for pod in given for name, n in pod.requests.items()):
        return (
            f"Pods of {workload.entry.title} request more than its template does. New ones follow "
            "the template, although a webhook may enlarge them too."
        )
    return ""


def _names(spec: Object) -> set[str | None]:
    return {each.get("name") for field in _FIELDS for each in spec.get(field, ())}
