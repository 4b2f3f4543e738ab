"""Which profile judges each scheduler's pods, and what that assumes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from scheduler.framework.config import Config, read_config
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile
from scheduler.loader.schema.input_kinds import WORKLOAD_KINDS
from scheduler.model import kinds, wire
from scheduler.model.node import Node
from scheduler.model.node_rules import NodeSelector, read_required
from scheduler.model.pod import Pod
from scheduler.plugins import node_affinity
from scheduler.plugins.registry import BUILTIN_PLUGINS
from scheduler.sim.objects import ObjectSet

KUBE_SCHEDULER = "default-scheduler"
POOL_KEY = "scheduler"
"""The label and the taint with which the manual sets nodes aside for a scheduler."""


class _PodSpec(wire.Wire, frozen=True):
    scheduler_name: str = ""


class _Template(wire.Wire, frozen=True):
    spec: _PodSpec = _PodSpec()


class _Spec(wire.Wire, frozen=True):
    template: _Template = _Template()


class _Workload(wire.Wire, frozen=True):
    spec: _Spec = _Spec()


class Schedulers(NamedTuple):
    config: Config
    """With a profile for each scheduler."""
    known: frozenset[str]
    """Those whose configuration was given."""
    caveats: dict[str, str]
    """By scheduler."""


def schedulers_in(objects: ObjectSet, config: Config, others: Iterable[Pod] = ()) -> Schedulers:
    """For the pods among the objects, and these others."""
    names = {pod.spec.scheduler_name for pod in (*objects.of(kinds.POD), *others)}
    in_cluster = any(each.stored for each in objects.entries(kinds.NODE.name))
    profiles, caveats = dict(config.profiles), {}
    first = next(iter(profiles.values()))
    known = frozenset(profiles if config.file.profiles else ())
    is_stock = not known and len(config.registry) == len(BUILTIN_PLUGINS)
    is_named = any(each.scheduler_name for each in config.file.profiles)
    has_own_pods = not profiles.keys().isdisjoint(names)
    # To kube-scheduler a profile without a name is its own. And one that no pod names can only be
    # meant for the pods that there are.
    stands_in = not (is_stock or confinement(first) or (is_named and has_own_pods))
    pools = {pool for node in objects.of(kinds.NODE) if (pool := _pool_of(node))}
    for name in sorted(names | _named_in_templates(objects)):
        unknown = f"The configuration of the scheduler {name} is not known. Its pods are"
        if name in known:
            if name in pools and not confinement(profiles[name]):
                caveats[name] = (
                    f"Nodes are set aside with {POOL_KEY}={name}, but the profile {name} does not "
                    "keep its pods on them."
                )
        elif name in pools:
            plugins = list(config.registry.values() if name in profiles else BUILTIN_PLUGINS)
            profiles[name] = _profile(config, plugins, name, pool=name)
            caveats[name] = (
                f"{unknown} taken to be kept on the nodes with {POOL_KEY}={name}. Pass --config."
            )
        elif stands_in and name not in profiles:
            profiles[name] = first
            if name != KUBE_SCHEDULER or is_named or has_own_pods:
                caveats[name] = f"{unknown} judged by the profile {first.name}, with its plugins."
        else:
            stock = first if is_stock else _profile(config, BUILTIN_PLUGINS, "kube-scheduler")
            profiles.setdefault(name, stock)
            if name != KUBE_SCHEDULER and (in_cluster or name not in config.profiles):
                caveats[name] = f"{unknown} judged by the default profile. Pass --config."
            elif name == KUBE_SCHEDULER and known and not (is_named or has_own_pods):
                caveats[name] = (
                    f"The profile in --config has no schedulerName, so it is {first.name}'s, which "
                    f"no pod names. If it is kube-scheduler's, name it {KUBE_SCHEDULER}."
                )
    return Schedulers(replace(config, profiles=profiles), known, caveats)


def confinement(profile: Profile) -> NodeSelector | None:
    """The nodes that a profile's `addedAffinity` keeps its pods on."""
    added: wire.NodeAffinity | None = profile.arguments[node_affinity.NAME].get("added_affinity")
    filtering = any(step.hook.name == node_affinity.NAME for step in profile.filters)
    return read_required(added.required, {}) if added and filtering else None


def _named_in_templates(objects: ObjectSet) -> set[str]:
    """A replacement may name another scheduler than any pod does now."""
    templates = (e.view(_Workload).spec.template for e in objects.entries(*WORKLOAD_KINDS))
    return {each.spec.scheduler_name or KUBE_SCHEDULER for each in templates}


def _pool_of(node: Node) -> str:
    name = node.labels.get(POOL_KEY, "")
    return name if wire.Taint(POOL_KEY, name, "NoSchedule") in node.taints else ""


def _profile(config: Config, plugins: Sequence[Plugin], name: str, pool: str = "") -> Profile:
    term = {"matchExpressions": [{"key": POOL_KEY, "operator": "In", "values": [pool]}]}
    arguments = {"addedAffinity": {wire.REQUIRED: {"nodeSelectorTerms": [term]}}}
    section = {"pluginConfig": [{"name": node_affinity.NAME, "args": arguments}] if pool else []}
    return read_config({"profiles": [section]}, plugins, name, config.ties).profiles[name]
