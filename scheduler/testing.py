"""For unit tests of a plugin. Public: `make_node`, `make_pod`, `run_plugin` and `PluginResult`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from scheduler.analysis.explain import explanation_of
from scheduler.engine.observer import StrictObserver
from scheduler.errors import InputError
from scheduler.framework.config import read_config
from scheduler.framework.loading import PluginSource, load_plugins
from scheduler.framework.scoring import score_nodes
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.loader.series import read_feeds
from scheduler.model import kinds
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.quantity import Quantity
from scheduler.plugins.registry import BUILTIN_PLUGINS
from scheduler.sim.controllers.resource_claims import with_claims
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation

__all__ = ["PluginResult", "make_node", "make_pod", "run_plugin"]

Object = Mapping[str, Any]


@dataclass(frozen=True)
class PluginResult:
    node: str | None
    """A node that passed, with the highest score."""
    scores: dict[str, int]
    """From 0 to 100, for the nodes that passed. Empty if the scorer skipped."""
    rejected: dict[str, list[str]]
    annotations: dict[str, str]
    message: str | None = None
    """Why there is no node."""
    victims: list[str] = field(default_factory=list)
    allocations: dict[str, list[dict[str, str]]] = field(default_factory=dict)


def make_node(
    name: str,
    *,
    cpu: Quantity = 4,
    memory: Quantity = "16Gi",
    resources: Mapping[str, Quantity] = {},
    labels: Mapping[str, str] = {},
    annotations: Mapping[str, str] = {},
    taints: Iterable[str | Mapping[str, str]] = (),
) -> dict[str, Any]:
    """A taint is a dict, or `key=value:Effect` as for `kubectl taint`."""
    node: dict[str, Any] = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **labels}},
        "status": {"capacity": {"cpu": cpu, "memory": memory, "pods": 110, **resources}},
    }
    if annotations:
        node["metadata"]["annotations"] = dict(annotations)
    if taints:
        node["spec"] = {
            "taints": list(map(_taint, [taints] if isinstance(taints, str) else taints))
        }
    return node


def _taint(given: str | Mapping[str, str]) -> dict[str, str]:
    if not isinstance(given, str):
        return dict(given)
    pair, _, effect = given.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def make_pod(
    name: str = "",
    *,
    cpu: Quantity = "100m",
    memory: Quantity = "128Mi",
    resources: Mapping[str, Quantity] = {},
    labels: Mapping[str, str] = {},
    annotations: Mapping[str, str] = {},
    on: str = "",
    namespace: str = "",
    priority: int | None = None,
    owner: str | tuple[str, str] | None = None,
    created: float | str | None = None,
) -> dict[str, Any]:
    """A pending pod, or one that runs `on` a node.

    `owner` is a kind and a name, or `ReplicaSet/web`. `created` is Unix seconds, or a timestamp.
    """
    limits = {"cpu": cpu, "memory": memory, **resources}
    identity = {"name": name} if name else {"generateName": "pod-"}
    pod: dict[str, Any] = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**identity, "labels": dict(labels), "annotations": dict(annotations)},
        "spec": {
            "nodeName": on,
            "containers": [{"name": "main", "image": "main", "resources": {"limits": limits}}],
        },
    }
    if namespace:
        pod["metadata"]["namespace"] = namespace
    if priority is not None:
        pod["spec"]["priority"] = priority
    if owner:
        pod["metadata"]["ownerReferences"] = [_controller_reference(owner)]
    if isinstance(created, int | float):
        created = datetime.fromtimestamp(created, UTC).isoformat()
    if created:
        pod["metadata"]["creationTimestamp"] = created
    return pod


def _controller_reference(owner: str | tuple[str, str]) -> dict[str, Any]:
    parts = owner.split("/") if isinstance(owner, str) else owner
    if len(parts) != 2:
        raise InputError(f"owner: expected a kind and a name, as in ReplicaSet/web, not {owner!r}")
    kind, name = parts
    version = READ_KINDS[kind].api_version if kind in READ_KINDS else "example.com/v1"
    return {"apiVersion": version, "kind": kind, "name": name, "controller": True}


def run_plugin(
    plugin: PluginSource, pod: Object, objects: Iterable[Object], /, **parameters: Any
) -> PluginResult:
    """Runs one plugin for a pod among nodes and running pods, with no built-in rule.

    If the objects have a DeviceClass, the pod's resource claims are allocated too.

    Of the plugins in a file, the last one gets the parameters. If it has feeds, `feeds=` gives each
    one's file or value. A failure raises `InputError`.
    """
    plugins = load_plugins(plugin)
    # To a plugin without feeds, that name is a parameter like any other.
    series = read_feeds(parameters.pop("feeds", None) if plugins[-1].feeds else None)
    needed = ["PrioritySort", "DefaultBinder", *(each.name for each in plugins)]
    given = ObjectSet(objects)
    subject = given.read_pod(pod)
    needed += ["DynamicResources"] if given.of(kinds.DEVICE_CLASS) else []
    only = {"disabled": [{"name": "*"}], "enabled": [{"name": name} for name in needed]}
    section = {
        "plugins": {"multiPoint": only},
        "pluginConfig": [{"name": plugins[-1].name, "args": parameters}],
    }
    config = read_config({"profiles": [section]}, [*BUILTIN_PLUGINS, *plugins])
    config = config.with_series(series)
    if missing := [name for name in config.feeds if name not in series]:
        raise InputError(f"run_plugin fetches nothing; pass feeds={{{missing[0]!r}: ...}}")
    (profile,) = config.profiles.values()
    observer = StrictObserver()
    simulation = Simulation(config, given.records, observer=observer, controllers=False)
    engine = simulation.engine
    for running in engine.cluster.pods.values():
        if engine.cluster.node(running.node_name) is None:
            raise InputError(f"Pod {running.full_name}: there is no node {running.node_name}")
    subject = simulation.stamped(with_claims(simulation, subject))
    decision = engine.gate(subject, builtin=False) or engine.decide(subject)
    if decision.feasible is not None and decision.scores is None:
        decision.scores = score_nodes(profile, decision.feasible, decision.timings)
    observer.decided(decision)
    result = explanation_of(decision)
    scores = result.totals if decision.scores and decision.scores.steps else None
    return PluginResult(
        result.node,
        scores or {},
        result.rejected,
        decision.annotations,
        result.message,
        result.victims,
        result.allocations or {},
    )
