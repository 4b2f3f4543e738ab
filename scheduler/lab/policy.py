"""From what a user calls a policy to a configuration and its plugins."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from pickle import PicklingError
from typing import Any

import cloudpickle
import msgspec

from scheduler.errors import InputError
from scheduler.framework.config import Config, read_config
from scheduler.framework.failures import file_of
from scheduler.framework.loading import (
    PluginFile,
    PluginSource,
    installed_plugins,
    is_installed,
    load_plugins,
)
from scheduler.framework.plugin import Hook
from scheduler.loader.configuration import load_config, read_config_file
from scheduler.model.spelling import suggestion
from scheduler.model.strict import without_nulls
from scheduler.plugins.registry import BUILTIN_PLUGINS

logger = logging.getLogger(__name__)

PolicySource = PluginSource | Mapping[str, Any]

DEFAULT, MOST_ALLOCATED = "default", "most-allocated"
PUBLISHED = ("fgd", "best-fit", "gpu-packing", "gpu-clustering", "dot-product", "random")

_HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
_CONFIG_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Policy:
    name: str
    config: dict[str, Any]
    """A KubeSchedulerConfiguration with one profile."""
    plugins: tuple[PluginSource, ...]

    def load(self) -> Config:
        """Files are executed anew, so that no run sees what another left in them."""
        available = [*BUILTIN_PLUGINS, *load_plugins(self.plugins)]
        try:
            return read_config(self.config, available)
        except InputError as error:
            raise InputError(f"policy {self.name}: {error}") from None

    def contents(self) -> object:
        """Everything that its results depend on, but for the modules that a plugin imports."""
        try:
            code = [cloudpickle.dumps(p) for p in self.plugins if isinstance(p, Hook | type)]
        except (TypeError, PicklingError) as error:
            raise InputError(f"policy {self.name}: {error}; put the plugin in a file") from None
        code += [each.text for each in self.plugins if isinstance(each, PluginFile)]
        for plugin in load_plugins(self.plugins):
            with suppress(OSError):  # a notebook's cell
                code += [Path(file_of(hook.function)).read_bytes() for hook in plugin.hooks]
        return self.config, code

    def plugin_names(self) -> list[str]:
        return [name_of(each, short=False) for each in self.plugins]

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
        changed = replace(self, config=deepcopy(self.config))
        return changed, changed.config["profiles"][0]


@dataclass(frozen=True)
class Setting:
    """What all the policies of a comparison have in common."""

    config: Mapping[str, Any] | Path | None
    plugins: tuple[PluginSource, ...]
    alone: bool
    """A plugin's scorers replace the built-in ones."""
    packed_resources: Sequence[str]
    shapes: object
    """For fgd, if they are known beforehand."""

    def policy(self, name: str, source: PolicySource) -> Policy:
        if isinstance(source, Mapping):
            return self._configured(name, source)
        if isinstance(source, str | Path) and Path(source).suffix.lower() in _CONFIG_SUFFIXES:
            return self._configured(name, Path(source))
        if source == DEFAULT:
            return self._configured(name, self.config)
        if source == MOST_ALLOCATED:
            resources = [{"name": each, "weight": 1} for each in self.packed_resources]
            strategy = {"type": "MostAllocated", "resources": resources}
            policy = self._configured(name, self.config)
            return policy.with_argument("NodeResourcesFit", ["scoringStrategy"], strategy)
        if isinstance(source, str) and not Path(source).suffix and not is_installed(source):
            names = [DEFAULT, MOST_ALLOCATED, *installed_plugins()]
            hint = suggestion(source, names) or f"; the names are {', '.join(names)}"
            raise InputError(f"there is no policy {source}{hint}")
        policy = self._configured(name, self.config, portable(source))
        plugins = load_plugins(policy.plugins)
        scorers = [plugin.name for plugin in plugins if plugin.extends("score")]
        if scorers and (self.alone or source in PUBLISHED):
            policy = policy.scoring_only_with(scorers)
        elif self.alone:
            logger.warning("policy %s has no scorer, so the built-in ones stay", name)
        if source == "fgd" and self.shapes:
            policy = policy.with_argument("fgd", ["shapes"], msgspec.to_builtins(self.shapes))
        return policy

    def _configured(
        self, name: str, source: Mapping[str, Any] | Path | None, *more: PluginSource
    ) -> Policy:
        plugins = (*self.plugins, *more)
        if len(load_config(source, plugins).profiles) > 1:
            raise InputError(f"policy {name}: profiles: the lab takes one profile")
        config = without_nulls(
            read_config_file(source) if isinstance(source, Path) else source or {}
        )
        return Policy(
            name, _HEADER | config | {"profiles": config.get("profiles") or [{}]}, plugins
        )


def portable(source: PluginSource) -> PluginSource:
    if isinstance(source, str | Path):
        return str(source) if is_installed(source) else PluginFile.read(Path(source))
    return source


def name_of(source: PolicySource, *, short: bool = True) -> str:
    if isinstance(source, PluginFile):
        source = source.path
    if isinstance(source, str | Path):
        return Path(source).stem if short else str(source)
    return "configuration" if isinstance(source, Mapping) else load_plugins(source)[0].name


def _entry(entries: list[dict[str, Any]], name: str) -> dict[str, Any]:
    if not any(entry["name"] == name for entry in entries):
        entries.append({"name": name})
    return next(entry for entry in entries if entry["name"] == name)
