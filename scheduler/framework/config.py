"""From a KubeSchedulerConfiguration to profiles that are ready to run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from scheduler.errors import InputError
from scheduler.framework.arguments import read_arguments
from scheduler.framework.config_schema import (
    ConfigFile,
    PluginConfig,
    PluginEntry,
    PluginSet,
    ProfileSection,
)
from scheduler.framework.feeds import Feed, Series, refuse_unknown_feeds
from scheduler.framework.plugin import Plugin, Ties
from scheduler.framework.profile import Profile, build_profile
from scheduler.model.release import REFERENCE, Release
from scheduler.model.spelling import suggestion
from scheduler.model.strict import convert_strictly

DEFAULT_NAME = "tessera"
DEFAULT_TIES: Ties = "random"


@dataclass(frozen=True)
class Config:
    file: ConfigFile
    profiles: Mapping[str, Profile]
    warnings: tuple[str, ...]
    """One for each field that is set and has no effect here."""
    registry: Mapping[str, Plugin]
    release: Release = REFERENCE
    ties: Ties | None = None
    """Overrides what the scorers declare."""
    series: Mapping[str, Series] = field(default_factory=dict)
    """By feed, the values that it takes in a simulation."""

    @property
    def feeds(self) -> dict[str, Feed]:
        return {feed.name: feed for plugin in self.registry.values() for feed in plugin.feeds}

    def with_series(self, series: Mapping[str, Series]) -> "Config":
        refuse_unknown_feeds(series, self.feeds)
        return replace(self, series=series)

    def for_release(self, release: Release | None) -> "Config":
        return self if release is None else replace(self, release=release)

    def rescored(
        self, scheduler_name: str, scorers: Sequence[tuple[str, int, Mapping[str, Any] | None]]
    ) -> Profile:
        """The configured profile with exactly these score plugins: name, weight and arguments.

        Arguments that are not given keep their configured values.
        """
        sections = dict(zip(self.profiles, self.file.profiles or [ProfileSection()]))
        if scheduler_name not in sections:
            raise InputError(f"no profile {scheduler_name}; found {', '.join(sections)}")
        section = sections[scheduler_name]
        arguments = {each.name: each.args for each in section.plugin_config}
        known = [name for name, plugin in self.registry.items() if plugin.extends("score")]
        for i, (name, _, given) in enumerate(scorers):
            if name not in known:
                raise InputError(f"no score plugin {name} is loaded{suggestion(name, known)}")
            if any(name == earlier for earlier, _, _ in scorers[:i]):
                raise InputError(f"{name} is listed twice")
            arguments[name] = {**arguments.get(name, {}), **(given or {})}
            read_arguments(self.registry[name], arguments[name], f"{name}: args")
        only = PluginSet(tuple(PluginEntry(*each[:2]) for each in scorers), (PluginEntry("*"),))
        section = structs.replace(
            section,
            plugins=structs.replace(section.plugins, score=only),
            plugin_config=tuple(PluginConfig(*each) for each in arguments.items()),
        )
        profile = build_profile(scheduler_name, section, self.registry, scheduler_name)
        return replace(profile, ties=self.ties or _declared_ties(profile))


def read_config(
    data: object, plugins: Sequence[Plugin], name: str | None = None, ties: Ties | None = None
) -> Config:
    """Builds the profiles, with all `plugins` on by default. `name` serves an unnamed one."""
    file = convert_strictly({} if data is None else data, ConfigFile)
    registry: dict[str, Plugin] = {}
    for plugin in plugins:
        if registry.setdefault(plugin.name, plugin) is not plugin:
            raise InputError(f"plugin {plugin.name} has the name of a built-in one")
    profiles: dict[str, Profile] = {}
    for i, section in enumerate(file.profiles or [ProfileSection()]):
        if section.scheduler_name is None and len(file.profiles) > 1:
            raise InputError(f"profiles[{i}].schedulerName: required when there are several")
        own_name = section.scheduler_name or name or DEFAULT_NAME
        if own_name in profiles:
            raise InputError(f"profiles[{i}].schedulerName: {own_name} is used twice")
        profile = build_profile(own_name, section, registry, f"profiles[{i}]")
        profiles[own_name] = replace(profile, ties=ties or _declared_ties(profile))
        if _queue_order(profiles[own_name]) != _queue_order(next(iter(profiles.values()))):
            raise InputError(
                f"profiles[{i}].plugins.queueSort: the profiles share one queue, so their queue "
                "sorts and those plugins' arguments must be the same"
            )
    if name is not None and name not in profiles:
        raise InputError(f"no profile has the scheduler name {name}; found {', '.join(profiles)}")
    warnings = (f"{path} has no effect: {why}" for path, why in _idle_fields(file, registry))
    return Config(file, profiles, tuple(dict.fromkeys(warnings)), registry, ties=ties)


def _declared_ties(profile: Profile) -> Ties:
    declared = {step.hook.ties: step.hook.name for step in profile.scorers if step.hook.ties}
    if len(declared) > 1:
        both = " and ".join(f'{name} declares ties="{ties}"' for ties, name in declared.items())
        raise InputError(f"{both}; choose with --ties")
    return next(iter(declared), DEFAULT_TIES)


def _queue_order(profile: Profile) -> object:
    return [(step.hook, step.arguments) for step in profile.queue_sorts]


def _idle_fields(file: ConfigFile, registry: Mapping[str, Plugin]) -> Iterator[tuple[str, str]]:
    connection = file.client_connection
    percentages = {each.percentage_of_nodes_to_score for each in file.profiles}
    sampled = percentages | {file.percentage_of_nodes_to_score} != {100}
    for path, is_set, why in (
        ("percentageOfNodesToScore", sampled, "every node is scored"),
        ("parallelism", file.parallelism, "nodes are processed as vectors, in one thread"),
        ("enableProfiling", file.enable_profiling, "there is no Go profiler"),
        ("enableContentionProfiling", file.enable_contention_profiling, "there is no Go profiler"),
        ("delayCacheUntilActive", file.delay_cache_until_active, "caches are always kept warm"),
        ("extenders", file.extenders, "extenders are not called; use --plugin"),
        ("clientConnection.contentType", connection.content_type, "the client speaks JSON"),
        (
            "clientConnection.acceptContentTypes",
            connection.accept_content_types,
            "the client speaks JSON",
        ),
        ("clientConnection.burst", connection.burst and connection.qps <= 0, "qps is not set"),
    ):
        if is_set:
            yield path, why
    for profile in file.profiles:
        for point in profile.plugins.__struct_fields__:
            plugin_set: PluginSet = getattr(profile.plugins, point)
            if point == "preScore" and plugin_set != PluginSet():
                yield f"plugins.{point}", "a plugin's steps run together"
            for entry in plugin_set.disabled:
                if entry.name != "*" and entry.name not in registry:
                    hint = suggestion(entry.name, registry)
                    yield f"plugins.{point}.disabled: {entry.name}", f"no such plugin{hint}"
        for config in profile.plugin_config:
            if config.name == "DynamicResources" and config.args.get("filterTimeout"):
                yield "filterTimeout", "the search for devices is limited in steps, not in time"
            if config.name == "VolumeBinding" and config.args.get("shape"):
                yield "shape, before Kubernetes 1.37,", "volumes are not scored there"
