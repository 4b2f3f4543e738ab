"""Finds the pod that was asked about, and the cluster as it is when that pod's turn comes."""

from itertools import takewhile
from typing import cast

from scheduler.analysis import phrases
from scheduler.analysis.placing import Placer, in_turn
from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.loader.entries import Entry
from scheduler.model import kinds, wire
from scheduler.model.pod import Pod, read_pod
from scheduler.sim import provisioning
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation

_KIND_PREFIXES = ("pod", "pods", "po")


def find_subject(
    objects: ObjectSet, config: Config, text: str, namespace: str | None
) -> tuple[Simulation, Pod, wire.Pod]:
    """A Pod object meets the objects as they stand. A workload's replica meets those before it."""
    entry = _entry(objects, text, namespace)
    minted = entry is None
    if entry is None:
        objects = expand(objects)
        entry = _entry(objects, text, namespace)
    if entry is None:
        raise InputError(_not_found(objects, text, namespace))
    manifest = cast(wire.Pod, objects.admit(entry))
    pod = read_pod(manifest)
    simulation = Simulation(config.for_release(objects.release), objects.records)
    if minted and not pod.node_name:
        _play_until(simulation, pod)
    elif written := [each.entry.title for each in objects.workloads if not each.entry.stored]:
        simulation.warn(
            f"The replicas of {phrases.listed(written)} are not counted; only Pods are."
        )
    simulation.put(kinds.POD, pod.uid, None)
    if minted or pod.node_name:
        provisioning.bind_early_claims(simulation, pod)
    return simulation, pod, manifest


def _play_until(simulation: Simulation, pod: Pod) -> None:
    """To where `simulate` places the pod, or to its end if the pod stays pending."""
    with simulation.trial() as trial:
        placed = Placer(simulation, preempt=True).settle(in_turn(simulation.unbound)).placed
        trial.keep = pod.full_name not in placed
    if not trial.keep:
        unbound = {each.full_name: each for each in simulation.unbound}
        earlier = takewhile(lambda name: name != pod.full_name, placed)
        Placer(simulation, preempt=True).settle(unbound[n] for n in earlier if n in unbound)


def _entry(objects: ObjectSet, text: str, namespace: str | None) -> Entry | None:
    """For NAME, NAMESPACE/NAME or pod/NAME."""
    prefix, _, name = text.rpartition("/")
    if prefix and (found := objects.entry("Pod", prefix, name)):
        return found
    if prefix and prefix not in _KIND_PREFIXES:
        return None
    found = objects.entry("Pod", namespace or "default", name)
    if found or namespace:
        return found
    namesakes = [each for each in objects.entries("Pod") if each.name == name]
    return namesakes[0] if len(namesakes) == 1 else None


def _not_found(objects: ObjectSet, text: str, namespace: str | None) -> str:
    prefix, _, name = text.rpartition("/")
    where = prefix if prefix not in ("", *_KIND_PREFIXES) else namespace or "default"
    pods = objects.of(kinds.POD)
    if near := [pod.full_name for pod in pods if pod.name.startswith(name)]:
        hint = f"; did you mean {phrases.listed(near)}?"
    else:
        hint = phrases.hint(name, [pod.name for pod in pods if pod.namespace == where])
    return f"there is no pod {where}/{name}{hint}"
