"""The pod that a controller would create in place of one that has ended."""

from typing import NamedTuple

from msgspec import structs

from scheduler.errors import InputError
from scheduler.loader.entries import Entry, Key
from scheduler.loader.schema.input_kinds import WORKLOAD_KINDS
from scheduler.loader.templates import Workload
from scheduler.model import kinds
from scheduler.model.pod import Pod, PodSpec
from scheduler.sim.admission.bounds import Request
from scheduler.sim.controllers.replicas import Replicas
from scheduler.sim.objects import ObjectSet, Pair

_NO_TEMPLATE = "The input has no pod template for {}. Their replacements are taken to be like them."
_DIFFERS = (
    "Pods of {} differ from their template. A replacement is made from the template, with any "
    "injected containers, so other changes that a webhook would make again are missing."
)
_NO_RETRY = (
    "An eviction fails {}, whose backoffLimit is 0, unless a podFailurePolicy excuses it. Its pods "
    "are taken to be replaced."
)
_NO_CLASS = "The input lacks a class that {} names. Replacements are taken to be like their pods."


class Successor(NamedTuple):
    pod: Pod
    """With the name and UID of the pod that it replaces."""
    request: Request | None = None
    """None if admission has nothing new to judge."""
    claims: tuple[Pair, ...] = ()
    refusal: str = ""
    caveat: tuple[str, str] = ("", "")
    """A warning, and the name for it."""


class Successors:
    def __init__(self, objects: ObjectSet | None) -> None:
        self._objects = objects
        self._replicas: dict[Key, Replicas | None] = {}
        self._by_uid: dict[str, Successor] = {}

    def of(self, pod: Pod) -> Successor:
        objects, owner = self._objects, pod.spec.controller
        entry = objects.given("Pod", pod.namespace, pod.name) if objects else None
        if objects is None or entry is None or owner is None or owner.kind == "DaemonSet":
            return Successor(_as_new(pod))
        if pod.uid not in self._by_uid:
            self._by_uid[pod.uid] = self._of_given(objects, entry, _as_new(pod))
        return self._by_uid[pod.uid]

    def pinned_to(self, pod: Pod) -> str:
        """The `nodeName` in the template of the pod's controller, or ""."""
        replicas = self._objects and self._replicas_of(self._objects, pod)
        return replicas.node_name if replicas else ""

    def _of_given(self, objects: ObjectSet, entry: Entry, pod: Pod) -> Successor:
        replicas, again = self._replicas_of(objects, pod), structs.replace(entry, stored=False)
        if replicas is None:
            return Successor(pod, Request(again), caveat=(_NO_TEMPLATE, pod.full_name))
        title = replicas.workload.entry.title
        if replicas.workload.keeps_old_template(pod.name):
            return Successor(pod, Request(again))
        try:
            replica = replicas.in_place_of(pod)
        except InputError as error:
            # Every cluster has PriorityClasses, so input without one was not meant to be complete.
            if objects.admission.all("PriorityClass"):
                return Successor(pod, refusal=str(error))
            return Successor(pod, caveat=(_NO_CLASS, title))
        new = _in_place_of(pod, replica.pod)
        claims = [
            (kind, structs.replace(each, controller_uid=each.controller_uid and pod.uid))
            for kind, each in replica.records
            if kind is kinds.CLAIM
        ]
        caveat = ("", "") if _rules(new) == _rules(pod) else (_DIFFERS, title)
        if replicas.workload.fields.spec.backoff_limit == 0:
            caveat = _NO_RETRY, title
        return Successor(new, replica.request, tuple(claims), caveat=caveat)

    def _replicas_of(self, objects: ObjectSet, pod: Pod) -> Replicas | None:
        if pod.spec.controller is None or not pod.spec.controller.is_built_in:
            return None
        owners = [key for key in objects.ownership.owners_of(pod) if key[0] in WORKLOAD_KINDS]
        if owners and owners[0] not in self._replicas:
            workloads = (Workload(entry) for key in owners if (entry := objects.given(*key)))
            workload = next((each for each in workloads if each.template["spec"]), None)
            self._replicas[owners[0]] = (
                Replicas(objects, workload, checked=True) if workload else None
            )
        return self._replicas[owners[0]] if owners else None


def _as_new(pod: Pod) -> Pod:
    return structs.replace(
        pod,
        node_name="",
        nominated_node="",
        terminating=False,
        preempted=False,
        start_time=None,
        created=None,
    )


def _in_place_of(old: Pod, new: Pod) -> Pod:
    """It takes over the resource claims that were made for the old one."""
    uses = [[(each.name, each.template) for each in pod.resource_claims] for pod in (old, new)]
    spec = structs.replace(new.spec, controller=old.spec.controller)
    return structs.replace(
        new,
        uid=old.uid,
        node_name="",
        spec=old.spec if spec == old.spec else new.spec,
        resource_claims=old.resource_claims if uses[0] == uses[1] else new.resource_claims,
    )


def _rules(pod: Pod) -> tuple[PodSpec, object]:
    """Without what admission plugins that Tessera does not play add to most pods."""
    tolerations = {each for each in pod.spec.tolerations if not each.key.startswith("node.kube")}
    spec = structs.replace(pod.spec, controller=None, images=(), tolerations=())
    return spec, (tolerations, set(pod.mounts))
