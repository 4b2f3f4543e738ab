"""Where a question's objects come from: files, a live cluster, or files on top of one."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scheduler.analysis.phrases import listed
from scheduler.kube.credentials import CredentialSource
from scheduler.loader.entries import Entry
from scheduler.loader.files import Input, read_input
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.release import Release
from scheduler.sim.controllers.rollouts import rolled_out
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    files: Sequence[str | Path] = ()
    live: bool = False
    namespace: str | None = None
    kubeconfig: Path | None = None
    context: str | None = None
    release: Release | None = None
    """Overrides the cluster's or the snapshot's."""

    @property
    def reads_cluster(self) -> bool:
        return self.live or not self.files

    @cached_property
    def credentials(self) -> CredentialSource:
        return CredentialSource(self.kubeconfig, self.context)

    @property
    def default_namespace(self) -> str:
        """The one from `-n`, else the kubeconfig context's on a live cluster, else `default`."""
        return self.namespace or (self.reads_cluster and self.credentials.namespace()) or "default"


def load(source: Source, extras: Iterable[Entry] = ()) -> ObjectSet:
    """Reads every namespace's objects, without making workloads' pods. It never writes.

    Each of `extras` is added unless the source has an object of its kind and name.
    """
    entries, release = input_of(source)
    known = {entry.key for entry in entries}
    objects = rolled_out([*entries, *(each for each in extras if each.key not in known)])
    objects.release = release
    written = [objects.record(each) for each in objects.entries("Node") if not each.stored]
    # A kubelet always reports these, so they are easy to forget.
    if lacking := [node.name for node in written if "pods" not in node.allocatable]:
        logger.warning("no pod fits on %s: status.allocatable.pods is missing", listed(lacking))
    if lacking := [node.name for node in written if HOSTNAME not in node.labels]:
        logger.warning("rules by %s pass over %s: the label is missing", HOSTNAME, listed(lacking))
    return objects


def input_of(source: Source) -> Input:
    """The unvalidated objects. One in a file replaces the cluster's of the same kind and name."""
    entries, release = read_input(source.files, source.default_namespace)
    if source.reads_cluster:
        from scheduler.analysis.listing import list_cluster

        replaced = {entry.key for entry in entries}
        live = list_cluster(source.credentials, source.release)
        entries[:0] = (entry for entry in live.entries if entry.key not in replaced)
        release = live.release or release
    return Input(entries, source.release or release)
