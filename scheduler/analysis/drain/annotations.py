"""The annotations with which pods and nodes hold Karpenter and the Cluster Autoscaler off."""

import re
from collections.abc import Iterator, Mapping

from scheduler.analysis.inquiry import Inquiry
from scheduler.model.pod import Pod
from scheduler.model.wire import Wire
from scheduler.sim.controllers.replacement import stays_with_its_node
from scheduler.sim.objects import ObjectSet

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_RETIRED = ("karpenter.sh/do-not-evict", "karpenter.sh/do-not-consolidate")

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_KEPT_BY_DEFAULT = (
    "kubectl drain evicts {}, but by default the Cluster Autoscaler keeps a node for a pod with "
    "local storage, or in kube-system with no budget."
)


class _EmptyDir(Wire, frozen=True):
    medium: str = ""


class _Volume(Wire, frozen=True):
    name: str = ""
    empty_dir: _EmptyDir | None = None
    host_path: Wire | None = None


class _Spec(Wire, frozen=True):
    volumes: tuple[_Volume, ...] = ()


class _Pod(Wire, frozen=True):
    spec: _Spec = _Spec()


class Annotations:
    def __init__(self, objects: ObjectSet, simulation: Inquiry) -> None:
        self._objects, self._simulation = objects, simulation

    def holding_node(self, name: str, annotations: Mapping[str, str]) -> Iterator[str]:
        self._note_retired(name, annotations)
        for key in (DO_NOT_DISRUPT, SCALE_DOWN_DISABLED):
            if annotations.get(key) == "true":
                yield f"the node is annotated {key}=true"
            elif annotations.get(key, "false") != "false":
                self._note_idle(key, name)

    def holding_pod(self, pod: Pod) -> Iterator[str]:
        self._note_retired(pod.full_name, pod.annotations)
        # For Karpenter even a DaemonSet's pod can block a drain, unlike for the cluster autoscaler.
        yield from self._against_karpenter(pod, pod.annotations.get(DO_NOT_DISRUPT, "false"))
        safe = None if stays_with_its_node(pod) else pod.annotations.get(SAFE_TO_EVICT)
        if safe in ("false", "on-completion"):
            yield f"it is annotated {SAFE_TO_EVICT}={safe}"
        elif safe not in (None, "true"):
            self._note_idle(SAFE_TO_EVICT, pod.full_name)

    def note_autoscalers_defaults(self, pod: Pod, *, has_budget: bool) -> None:
        if SAFE_TO_EVICT not in pod.annotations and (
            (pod.namespace == "kube-system" and not has_budget) or self._has_local_storage(pod)
        ):
            self._simulation.warn(_KEPT_BY_DEFAULT, pod.full_name)

    def _against_karpenter(self, pod: Pod, value: str) -> Iterator[str]:
        annotated = f"it is annotated {DO_NOT_DISRUPT}={value}"
        if value == "true":
            yield annotated
        elif seconds := _go_duration(value):
            age = 0 if pod.start_time is None else self._simulation.cluster.clock() - pod.start_time
            if age < seconds:
                yield f"{annotated}, and has not run for that long"
        elif value != "false":
            self._note_idle(DO_NOT_DISRUPT, pod.full_name)

    def _has_local_storage(self, pod: Pod) -> bool:
        entry = self._objects.entry("Pod", pod.namespace, pod.name)
        safe = pod.annotations.get(SAFE_VOLUMES, "").split(",")
        return any(
            each.name not in safe
            and (each.host_path or (each.empty_dir and each.empty_dir.medium != "Memory"))
            for each in (entry.view(_Pod).spec.volumes if entry else ())
        )

    def _note_idle(self, key: str, name: str) -> None:
        self._simulation.warn(f"The value of {key} on {{}} is not one that protects it.", name)

    def _note_retired(self, name: str, annotations: Mapping[str, str]) -> None:
        for key in (each for each in _RETIRED if each in annotations):
            text = f"Karpenter 1.0 and later ignore {key}, so it does not protect {{}}."
            self._simulation.warn(text, name)


def _go_duration(text: str) -> float:
    """Seconds, or 0 for what is no duration."""
    if _DURATION_PART.sub("", text := text.removeprefix("+")):
        return 0
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
