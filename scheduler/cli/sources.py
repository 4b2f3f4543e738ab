"""The options that say where a question's objects come from.

A command takes `filename`, `live`, `namespace`, `kubeconfig`, `context` and `kubernetes_version`,
and passes them to `source_of`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from scheduler.cli.options import Kubeconfig, KubeContext

if TYPE_CHECKING:
    from scheduler.analysis.sources import Source

__all__ = [
    "Files",
    "KubeContext",
    "Kubeconfig",
    "KubernetesVersion",
    "Live",
    "Namespace",
    "source_of",
]

Files = Annotated[
    list[str] | None,
    Option(
        "--filename",
        "-f",
        metavar="FILE",
        help="Read a file, a folder or - instead of the cluster. Repeatable.",
    ),
]
Live = Annotated[bool, Option("--live", help="Read the cluster too, with the files on top of it.")]
Namespace = Annotated[
    str | None,
    Option("--namespace", "-n", metavar="NAME", help="For names and objects that have none."),
]
KubernetesVersion = Annotated[
    str | None,
    Option(
        metavar="VERSION",
        help="Answer for this release.  [default: the cluster's or snapshot's, or 1.34]",
    ),
]


def source_of(
    files: list[str] | None,
    live: bool,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
    kubernetes_version: str | None,
) -> "Source":
    from scheduler.analysis.sources import Source
    from scheduler.model.release import named_release

    release = named_release(kubernetes_version)
    return Source(tuple(files or ()), live, namespace, kubeconfig, context, release)
