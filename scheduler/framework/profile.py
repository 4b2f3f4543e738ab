"""Which hooks a profile runs, in which order, with which weights and arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from scheduler.errors import InputError
from scheduler.framework.arguments import read_arguments
from scheduler.framework.config_schema import PluginEntry, PluginSet, ProfileSection
from scheduler.framework.plugin import Function, Hook, Plugin, Point, Ties
from scheduler.model.spelling import suggestion


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """A hook as one profile runs it."""

    hook: Hook
    call: Function
    weight: int
    builtin: bool
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Those that `call` passes."""


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    queue_sorts: tuple[Step, ...]
    pre_enqueues: tuple[Step, ...]
    gang_planners: tuple[Step, ...]
    pre_filters: tuple[Step, ...]
    filters: tuple[Step, ...]
    post_filters: tuple[Step, ...]
    scorers: tuple[Step, ...]
    annotators: tuple[Step, ...]
    device_orders: tuple[Step, ...]
    reservers: tuple[Step, ...]
    roll_backs: tuple[Step, ...]
    permits: tuple[Step, ...]
    pre_binds: tuple[Step, ...]
    post_binds: tuple[Step, ...]
    arguments: Mapping[str, Mapping[str, Any]]
    """By plugin."""
    ties: Ties = "random"

    @property
    def builtin_filters(self) -> list[Step]:
        return [step for step in self.filters if step.builtin]

    @cached_property
    def for_plain_pods(self) -> "Profile":
        """Without the hooks that have nothing to say of such pods, which then cost them nothing."""
        return self.only(lambda step: not step.hook.skips_plain_pods)

    @cached_property
    def has_users_rules(self) -> bool:
        """Whether a user's hook has a say in if a pod gets a node. It may read anything."""
        return bool(
            self.users_steps(
                "preEnqueue", "preFilter", "filter", "postFilter", "reserve", "permit", "preBind"
            )
        )

    def users_steps(self, *points: Point) -> list[Step]:
        """The hooks of users' plugins at these extension points, or at all."""
        steps = (step for name in _STEPS.values() for step in getattr(self, name))
        return [s for s in steps if not s.builtin and (not points or s.hook.point in points)]

    def only(self, keep: Callable[[Step], bool], *points: Point) -> "Profile":
        """The profile without the other hooks of these extension points, or of all."""
        names = [_STEPS[point] for point in points or _STEPS]
        changes: dict[str, Any] = {n: tuple(filter(keep, getattr(self, n))) for n in names}
        return replace(self, **changes)


_STEPS: dict[Point, str] = {
    "queueSort": "queue_sorts",
    "preEnqueue": "pre_enqueues",
    "gang": "gang_planners",
    "preFilter": "pre_filters",
    "filter": "filters",
    "postFilter": "post_filters",
    "score": "scorers",
    "annotate": "annotators",
    "deviceOrder": "device_orders",
    "reserve": "reservers",
    "rollBack": "roll_backs",
    "permit": "permits",
    "preBind": "pre_binds",
    "postBind": "post_binds",
}


def build_profile(
    name: str, section: ProfileSection, registry: Mapping[str, Plugin], path: str
) -> Profile:
    sets = section.plugins
    for point in sets.__struct_fields__:
        _check_entries(getattr(sets, point).enabled, point, registry, f"{path}.plugins.{point}")
    everywhere = _merge_with_defaults(sets.multiPoint, registry)
    arguments = _read_plugin_config(section, registry, f"{path}.pluginConfig")

    def enabled(point: str) -> dict[str, int]:
        inherited = {n: weight for n, weight in everywhere.items() if registry[n].extends(point)}
        if point == "postFilter":  # after DefaultPreemption, a user's would seldom be asked
            inherited = dict(sorted(inherited.items(), key=lambda each: registry[each[0]].builtin))
        return _override(inherited, getattr(sets, point))

    def steps(point: Point, configured_at: str = "") -> tuple[Step, ...]:
        return tuple(
            _step(hook, registry[plugin], weight, arguments[plugin])
            for plugin, weight in enabled(configured_at or point).items()
            for hook in registry[plugin].hooks
            if hook.point == point
        )

    def takes_part(plugin: str) -> bool:
        """A plugin that has been switched off has no say in the annotations either."""
        points = [point for point in ("filter", "score") if registry[plugin].extends(point)]
        return not points or any(plugin in enabled(point) for point in points)

    if not enabled("queueSort"):
        raise InputError(f"{path}.plugins.queueSort: PrioritySort must stay enabled")
    if "DefaultBinder" not in enabled("bind"):
        raise InputError(f"{path}.plugins.bind: DefaultBinder must stay enabled")
    return Profile(
        name=name,
        queue_sorts=tuple(sorted(steps("queueSort"), key=lambda step: not step.builtin)),
        pre_enqueues=steps("preEnqueue"),
        gang_planners=steps("gang", "preFilter"),
        pre_filters=steps("preFilter"),
        filters=steps("filter"),
        post_filters=steps("postFilter"),
        scorers=steps("score"),
        annotators=tuple(s for s in steps("annotate", "reserve") if takes_part(s.hook.name)),
        device_orders=tuple(s for s in steps("deviceOrder", "reserve") if takes_part(s.hook.name)),
        reservers=steps("reserve"),
        roll_backs=steps("rollBack", "reserve"),
        permits=steps("permit"),
        pre_binds=steps("preBind"),
        post_binds=steps("postBind"),
        arguments=arguments,
    )


def _step(hook: Hook, plugin: Plugin, weight: int, arguments: Mapping[str, Any]) -> Step:
    own = {name: arguments[name] for name in hook.parameters}
    call = partial(hook.function, **own) if own else hook.function
    return Step(hook, call, weight, plugin.builtin, own)


def _merge_with_defaults(multi_point: PluginSet, registry: Mapping[str, Plugin]) -> dict[str, int]:
    """A default that is enabled again keeps its place and takes the new weight."""
    return _without({n: p.weight for n, p in registry.items()}, multi_point) | _weights(multi_point)


def _override(inherited: dict[str, int], own: PluginSet) -> dict[str, int]:
    """kube-scheduler's order: overridden plugins, then inherited ones, then new ones."""
    kept, listed = _without(inherited, own), _weights(own)
    return {name: 0 for name in listed if name in kept} | kept | listed


def _without(weights: dict[str, int], plugin_set: PluginSet) -> dict[str, int]:
    disabled = {entry.name for entry in plugin_set.disabled}
    return {name: weight for name, weight in weights.items() if not disabled & {name, "*"}}


def _weights(plugin_set: PluginSet) -> dict[str, int]:
    return {entry.name: entry.weight or 1 for entry in plugin_set.enabled}


def _check_entries(
    entries: Sequence[PluginEntry], point: str, registry: Mapping[str, Plugin], path: str
) -> None:
    names = [entry.name for entry in entries]
    _check_names(names, registry, f"{path}.enabled")
    for i, name in enumerate(names):
        if point != "multiPoint" and not registry[name].extends(point):
            raise InputError(f"{path}.enabled[{i}]: {name} is not a {point} plugin")


def _check_names(names: Sequence[str], registry: Mapping[str, Plugin], path: str) -> None:
    for i, name in enumerate(names):
        if name not in registry:
            raise InputError(f"{path}[{i}].name: no plugin {name}{suggestion(name, registry)}")
        if name in names[:i]:
            raise InputError(f"{path}[{i}].name: {name} is listed twice")


def _read_plugin_config(
    section: ProfileSection, registry: Mapping[str, Plugin], path: str
) -> dict[str, dict[str, Any]]:
    _check_names([each.name for each in section.plugin_config], registry, path)
    given = {
        each.name: (each.args, f"{path}[{i}].args") for i, each in enumerate(section.plugin_config)
    }
    return {
        name: read_arguments(plugin, *given.get(name, ({}, f"{path}[{name}].args")))
        for name, plugin in registry.items()
    }
