"""What a plan takes from the user's files and cluster."""

import asyncio
import logging
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from scheduler.bench.plan import TEMPLATE
from scheduler.bench.workloads import Object
from scheduler.errors import InputError
from scheduler.framework.config import read_config
from scheduler.kube.bulk import list_all
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.loader.configuration import read_config_file
from scheduler.loader.formats.documents import read_documents
from scheduler.model import kinds
from scheduler.model.strict import without_nulls
from scheduler.plugins.registry import BUILTIN_PLUGINS
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)

_LEFT_OUT = ("nodeName", "priority", "priorityClassName", "preemptionPolicy", "runtimeClassName")


def read_templates(paths: Iterable[Path]) -> dict[str, Object]:
    """The pod template of each Pod, PodTemplate or controller, by its name as a workload."""
    templates: dict[str, Object] = {}
    for path in dict.fromkeys(paths):
        items = [item for each in read_documents(path) for item in _items(without_nulls(each))]
        if not (found := [(item, pod) for item in items if (pod := _template_of(item))]):
            raise InputError(f"{path}: holds no Pod or workload")
        for item, pod in found:
            metadata = item.get("metadata")
            given = (isinstance(metadata, dict) and metadata.get("name")) or path.stem
            names = (f"{TEMPLATE}:{given}{f'-{i}' if i > 1 else ''}" for i in count(1))
            where = f"{path}: {item.get('kind', 'Pod')} {given}"
            templates[next(n for n in names if n not in templates)] = _checked(pod, where)
    return {TEMPLATE: templates.popitem()[1]} if len(templates) == 1 else templates


def read_profile_config(path: Path) -> Object:
    """Reads a configuration of one profile, and drops its `schedulerName` for the benchmark's."""
    config: Object = without_nulls(read_config_file(path))
    profiles = config.get("profiles") or [{}]
    if not isinstance(profiles, list) or len(profiles) > 1 or not isinstance(profiles[0], dict):
        raise InputError(f"{path}: profiles: the benchmark takes one profile")
    return config | {"profiles": [{k: v for k, v in profiles[0].items() if k != "schedulerName"}]}


def refuse_python_plugins(config: Object, path: Path) -> None:
    """Refuses a configuration that kube-scheduler could not read, such as one with our plugins."""
    try:
        read_config(config, BUILTIN_PLUGINS)
    except InputError as error:
        raise InputError(
            f"{path}: kube-scheduler cannot read this (see --kube-scheduler-config): {error}"
        ) from None


def count_nodes(cluster: CredentialSource) -> int:
    async def list_and_count() -> int:
        async with Client(Login(cluster)) as client:
            return len(await list_all(client, kinds.NODE))

    return asyncio.run(list_and_count())


def _items(document: Any) -> list[Any]:
    items = document.get("items") if isinstance(document, dict) else document
    return items if isinstance(items, list) else [document]


def _checked(pod: Object, where: str) -> Object:
    metadata = pod.get("metadata", {})
    if not isinstance(metadata, dict):
        raise InputError(f"{where}: metadata: expected a mapping")
    for field in filter(pod["spec"].__contains__, _LEFT_OUT):
        logger.warning("%s: spec.%s is left out of the benchmark's pods", where, field)
    template = {
        "metadata": {key: metadata[key] for key in ("labels", "annotations") if key in metadata},
        "spec": {key: value for key, value in pod["spec"].items() if key not in _LEFT_OUT},
    }
    try:
        record = ObjectSet([]).read_pod(
            template | {"metadata": template["metadata"] | {"name": TEMPLATE}}
        )
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if record.claims or record.resource_claims or record.spec.gated:
        raise InputError(f"{where}: --template creates no claims and lifts no gates")
    return template


def _template_of(item: Any) -> Object | None:
    if not isinstance(item, dict) or not isinstance(spec := item.get("spec", item), dict):
        return None
    if "containers" in spec and spec is not item:
        return item
    return _template_of(spec.get("template") or spec.get("jobTemplate"))
