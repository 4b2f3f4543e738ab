"""The configuration and plugins that a command was given."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from scheduler.errors import InputError
from scheduler.framework.config import Config, read_config
from scheduler.framework.loading import PluginSource, load_plugins
from scheduler.framework.plugin import Plugin, Ties
from scheduler.loader.formats.documents import read_documents
from scheduler.plugins.registry import BUILTIN_PLUGINS

logger = logging.getLogger(__name__)

ConfigSource = Mapping[str, Any] | Path | None


def load_config(
    source: ConfigSource = None,
    plugins: Iterable[PluginSource] = (),
    name: str | None = None,
    ties: Ties | None = None,
) -> Config:
    return configure(source, load_plugins(plugins), name, ties)


def configure(
    source: ConfigSource,
    plugins: Iterable[Plugin],
    name: str | None = None,
    ties: Ties | None = None,
) -> Config:
    """For plugins that are loaded. Logs one warning for each field that has no effect."""
    where = str(source) if isinstance(source, Path) else "configuration"
    data = read_config_file(source) if isinstance(source, Path) else source
    try:
        config = read_config(data, [*BUILTIN_PLUGINS, *plugins], name, ties)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for warning in config.warnings:
        logger.warning("%s: %s", where, warning)
    return config


def read_config_file(path: Path) -> dict[str, Any]:
    documents = read_documents(path)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"{path}: must hold one KubeSchedulerConfiguration")
    if documents[0].get("kind") != "KubeSchedulerConfiguration":
        raise InputError(f"{path}: kind: must be KubeSchedulerConfiguration")
    if "apiVersion" not in documents[0]:
        raise InputError(f"{path}: apiVersion: must be kubescheduler.config.k8s.io/v1")
    return documents[0]
