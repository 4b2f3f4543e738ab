"""Where a question's objects come from: files, a live cluster, or files on top of one."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import structs

from scheduler.analysis.phrases import hint
from scheduler.errors import InputError
from scheduler.kube.credentials import CredentialSource
from scheduler.loader.applying import applied
from scheduler.loader.entries import Entry
from scheduler.loader.files import Input, read_input
from scheduler.loader.schema.input_kinds import HORIZONTAL_AUTOSCALER, SCALED_OBJECT
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.release import Release
from scheduler.model.wording import listed
from scheduler.sim.controllers.rollouts import rolled_out
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)

_BOUNDS = ("ResourceQuota", "LimitRange", HORIZONTAL_AUTOSCALER.name, SCALED_OBJECT.name)


@dataclass(frozen=True)
class Source:
    files: Sequence[str | Path] = ()
    live: bool = False
    namespace: str | None = None
    kubeconfig: Path | None = None
    context: str | None = None
    release: Release | None = None
    """Overrides the cluster's or the snapshot's."""
    kustomizations: Sequence[str] = ()

    @property
    def reads_cluster(self) -> bool:
        return self.live or not (self.files or self.kustomizations)

    @cached_property
    def credentials(self) -> CredentialSource:
        return CredentialSource(self.kubeconfig, self.context)

    @property
    def default_namespace(self) -> str:
        """The one from `-n`, else the kubeconfig context's on a live cluster, else `default`."""
        return self.namespace or (self.reads_cluster and self.credentials.namespace()) or "default"

    @property
    def namespace_of_names(self) -> str | None:
        """None if a name on the command line may be in any namespace."""
        return self.default_namespace if self.reads_cluster else self.namespace


def load(source: Source, extras: Iterable[Entry] = (), namespaces: Iterable[str] = ()) -> ObjectSet:
    """Reads every namespace's objects, without making workloads' pods. It never writes.

    Each of `extras` is added unless the source has an object of its kind and name. A quota, a
    LimitRange or an autoscaler then takes that one's place. The caller has further objects in
    `namespaces`.
    """
    entries, release = input_of(source, namespaces)
    objects = rolled_out(_with_extras(entries, list(extras)))
    objects.release = release
    written = [objects.record(each) for each in objects.entries("Node") if not each.stored]
    # A kubelet always reports these, so they are easy to forget.
    if lacking := [node.name for node in written if "pods" not in node.allocatable]:
        logger.warning("no pod fits on %s: status.allocatable.pods is missing", listed(lacking))
    if lacking := [node.name for node in written if HOSTNAME not in node.labels]:
        logger.warning("rules by %s pass over %s: the label is missing", HOSTNAME, listed(lacking))
    return objects


def _with_extras(entries: Sequence[Entry], extras: Sequence[Entry]) -> list[Entry]:
    known = {entry.key for entry in entries}
    bounds = {each.key: each for each in extras if each.kind in _BOUNDS}
    kept = [
        _in_place_of(each, bounds[each.key]) if each.key in bounds else each for each in entries
    ]
    return [*kept, *(each for each in extras if each.key not in known)]


def _in_place_of(old: Entry, new: Entry) -> Entry:
    """A quota from `kubectl get` may have only its status to tell what is used."""
    with old.blamed():
        status = {} if old.trusted else old.body.get("status", {})
    with new.blamed():
        return structs.replace(new, data=new.body | {"status": status}) if status else new


def input_of(source: Source, namespaces: Iterable[str] = ()) -> Input:
    """The unvalidated objects, with those in files applied over the cluster's."""
    entries, release = read_input(source.files, source.default_namespace, source.kustomizations)
    if source.reads_cluster:
        from scheduler.analysis.listing import list_cluster

        live = list_cluster(source.credentials, source.release)
        in_snapshots = {entry.key for entry in entries if entry.trusted}
        entries = applied([*(e for e in live.entries if e.key not in in_snapshots), *entries])
        release = live.release or release
    _check_namespaces(entries, source.namespace, namespaces)
    return Input(entries, source.release or release)


def _check_namespaces(entries: Sequence[Entry], chosen: str | None, others: Iterable[str]) -> None:
    """A misspelt namespace has no pods and no quota, so every answer for it would be rosy."""
    listed_ones = [each for each in entries if each.kind == "Namespace"]
    existing = {each.name for each in listed_ones} | {e.namespace for e in entries if e.stored}
    written = {each.namespace for each in entries if not each.stored} | set(others)
    if chosen and chosen not in existing | written and any(each.stored for each in entries):
        raise InputError(
            f"-n: there is no namespace {chosen}{hint(chosen, sorted(existing - {''}))}"
        )
    if any(each.trusted for each in listed_ones) and (new := sorted(written - existing - {""})):
        logger.warning("The cluster has no namespace %s. It is taken to be created.", listed(new))
