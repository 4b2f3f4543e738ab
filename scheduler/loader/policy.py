"""What `--policy` means: a configuration, its plugins and its ties, alike in every command."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scheduler.errors import InputError
from scheduler.framework.config import Config, read_config
from scheduler.framework.failures import file_of
from scheduler.framework.feeds import Feed
from scheduler.framework.loading import (
    PluginFile,
    PluginSource,
    installed_plugins,
    is_installed,
    load_plugins,
)
from scheduler.framework.plugin import Plugin, Ties
from scheduler.framework.resource_scoring import EACH_REQUESTED
from scheduler.loader.configuration import ConfigSource, configure, read_config_file
from scheduler.model.spelling import suggestion
from scheduler.model.strict import without_nulls
from scheduler.plugins.registry import BUILTIN_PLUGINS

logger = logging.getLogger(__name__)

PolicySource = PluginSource | Mapping[str, Any]

DEFAULT, MOST_ALLOCATED = "default", "most-allocated"
PUBLISHED = ("fgd", "best-fit", "gpu-packing", "gpu-clustering", "dot-product", "random")
GPU_POLICIES = (*PUBLISHED, "low-waste")

_HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
_CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
_PACKED = ("cpu", "memory", EACH_REQUESTED)


@dataclass(frozen=True)
class Policy:
    """Plain data, which can be sent to another machine and loaded there."""

    name: str
    config: dict[str, Any]
    """A KubeSchedulerConfiguration with one profile."""
    plugins: tuple[PluginSource, ...]
    ties: Ties | None
    """Overrides what the scorers declare."""
    flags: tuple[str, ...] | None = None
    """The options of `tessera run` that give it, if it has not been edited and they exist."""

    def load(
        self, scheduler_name: str | None = None, loaded: Sequence[Plugin] | None = None
    ) -> Config:
        """Unless they are `loaded`, plugin files are executed anew, so that runs share nothing."""
        available = [*BUILTIN_PLUGINS, *(load_plugins(self.plugins) if loaded is None else loaded)]
        try:
            return read_config(self.config, available, scheduler_name, self.ties)
        except InputError as error:
            raise InputError(f"policy {self.name}: {error}") from None

    def with_weight(self, plugin: str, weight: Any) -> "Policy":
        changed, profile = self._editable()
        score = profile.setdefault("plugins", {}).setdefault("score", {})
        _entry(score.setdefault("enabled", []), plugin)["weight"] = weight
        return changed

    def with_argument(self, plugin: str, path: Sequence[str], value: Any) -> "Policy":
        changed, profile = self._editable()
        within = _entry(profile.setdefault("pluginConfig", []), plugin)
        for key in ("args", *path[:-1]):
            if not isinstance(within := within.setdefault(key, {}), dict):
                raise InputError(f"{plugin}.{'.'.join(path)}: {key} has no fields")
        within.pop(path[-1], None)  # the last of two spellings wins
        within[path[-1]] = value
        return changed

    def scoring_only_with(self, plugins: Iterable[str]) -> "Policy":
        changed, profile = self._editable()
        sets = profile.setdefault("plugins", {})
        listed = [e for p in ("multiPoint", "score") for e in sets.get(p, {}).get("enabled", [])]
        by_name = {entry["name"]: entry for entry in listed}
        enabled = [dict(by_name.get(name, {"name": name})) for name in plugins]
        sets["score"] = {"disabled": [{"name": "*"}], "enabled": enabled}
        return changed

    def _editable(self) -> tuple["Policy", dict[str, Any]]:
        changed = replace(self, config=deepcopy(self.config), flags=None)
        return changed, changed.config["profiles"][0]


@dataclass(frozen=True)
class Resolver:
    """The options that go with `--policy`."""

    config: ConfigSource = None
    plugins: Sequence[PluginSource] = ()
    alone: bool | None = None
    """Whether a plugin's scorers replace the built-in ones. None leaves it to the policy."""
    ties: Ties | None = None
    gpu_cards: bool = True
    """That plugin does nothing to other pods, so a caller that has no GPU pod may leave it out."""

    def resolve(self, name: str, source: PolicySource) -> Policy:
        return self._resolve(name, source)[0]

    def load(self, source: str, scheduler_name: str | None = None) -> Config:
        """For a command that runs one policy. Warns of options that have no effect on it."""
        policy, loaded = self._resolve(name_of(source), source)
        if self.config and _is_configuration(source):
            logger.warning("--config has no effect: policy %s is a configuration", source)
        if self.alone is False and source in GPU_POLICIES:
            logger.warning("--added has no effect on policy %s; use --plugin %s", source, source)
        elif self.alone is not None and not _is_plugin(source):
            logger.warning("--alone and --added have no effect: policy %s is no plugin", source)
        return policy.load(scheduler_name, loaded)

    def _resolve(self, name: str, source: PolicySource) -> tuple[Policy, list[Plugin]]:
        own = [_plugin_of(source)] if _is_plugin(source) else []
        common = [_portable(each) for each in self.plugins]
        if not own and all(isinstance(each, Feed) for each in common):
            common = []  # they are for the other policies of a comparison
        # First, because of two plugins that choose a pod's cards the later wins.
        plugins = (*(["gpu-cards"] if self.gpu_cards else []), *common, *own)
        loaded = load_plugins(plugins)
        config = _config_of(source) if _is_configuration(source) else self.config
        if len(configure(config, loaded, ties=self.ties).profiles) > 1:
            raise InputError(f"policy {name}: profiles: a policy has one profile")
        data = without_nulls(read_config_file(config) if isinstance(config, Path) else config or {})
        data = _HEADER | data | {"profiles": data.get("profiles") or [{}]}
        policy, alone_flag = Policy(name, data, plugins, self.ties), []
        if source == MOST_ALLOCATED:
            resources = [{"name": each, "weight": 1} for each in _PACKED]
            strategy = {"type": "MostAllocated", "resources": resources}
            policy = policy.with_argument("NodeResourcesFit", ["scoringStrategy"], strategy)
        elif own and (scorers := [each.name for each in loaded if each.extends("score")]):
            alone = usual = own[0] in GPU_POLICIES or _copies_gpu_policy(own[0], loaded)
            if self.alone not in (None, usual) and own[0] not in GPU_POLICIES:
                alone, alone_flag = not usual, ["--added" if usual else "--alone"]
            policy = policy.scoring_only_with(scorers) if alone else policy
        elif own and self.alone:
            logger.warning("policy %s has no scorer, so the built-in ones stay", name)
        flags = flags_of(source, None if _is_configuration(source) else config, common, self.ties)
        return replace(policy, flags=flags and (*flags, *alone_flag)), loaded


def flags_of(
    source: PolicySource, config: ConfigSource, plugins: Iterable[PluginSource], ties: Ties | None
) -> tuple[str, ...] | None:
    """These as options of `tessera run`, or None if one is a Python object and has no file."""
    options = [("--policy", source), ("--config", config)]
    options += [*(("--plugin", each) for each in plugins), ("--ties", ties)]
    given = [(flag, value) for flag, value in options if value is not None]
    if not all(isinstance(value, str | Path | PluginFile) for _, value in given):
        return None
    return tuple(word for flag, value in given for word in (flag, name_of(value, short=False)))


def name_of(source: PolicySource, *, short: bool = True) -> str:
    if isinstance(source, Feed):
        return source.name
    if isinstance(source, PluginFile):
        source = source.path
    if isinstance(source, str | Path):
        return Path(source).stem if short else str(source)
    return "configuration" if isinstance(source, Mapping) else load_plugins(source)[0].name


def _is_configuration(source: PolicySource) -> bool:
    if isinstance(source, str | Path):
        return Path(source).suffix.lower() in _CONFIG_SUFFIXES
    return isinstance(source, Mapping)


def _is_plugin(source: PolicySource) -> bool:
    return not _is_configuration(source) and source not in (DEFAULT, MOST_ALLOCATED)


def _config_of(source: Any) -> ConfigSource:
    return source if isinstance(source, Mapping) else Path(source)


def _plugin_of(source: Any) -> PluginSource:
    if isinstance(source, str) and not Path(source).suffix and not is_installed(source):
        names = [DEFAULT, MOST_ALLOCATED, *installed_plugins()]
        raise InputError(f"there is no policy {source}{suggestion(source, names)}")
    return _portable(source)


def _portable(source: PluginSource) -> PluginSource:
    if isinstance(source, str | Path):
        return str(source) if is_installed(source) else PluginFile.read(Path(source))
    return source


def _copies_gpu_policy(source: PluginSource, loaded: Iterable[Plugin]) -> bool:
    """Whether the source is a file that defines a plugin with a GPU policy's name."""
    hooks = (hook for each in loaded if each.name in GPU_POLICIES for hook in each.hooks)
    return isinstance(source, PluginFile) and any(
        file_of(hook.function) == str(source.path) for hook in hooks
    )


def _entry(entries: list[dict[str, Any]], name: str) -> dict[str, Any]:
    if not any(entry["name"] == name for entry in entries):
        entries.append({"name": name})
    return next(entry for entry in entries if entry["name"] == name)
