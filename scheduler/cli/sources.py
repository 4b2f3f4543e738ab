"""The options that say where a question's objects come from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from scheduler.cli.options import Kubeconfig, KubeContext

if TYPE_CHECKING:
    from scheduler.analysis.sources import Source

Files = Annotated[
    list[str] | None,
    Option(
        "--filename",
        "-f",
        metavar="FILE",
        help="Read a file, a folder or - instead of the cluster. Repeatable.",
    ),
]
Kustomizations = Annotated[
    list[str] | None,
    Option(
        "--kustomize",
        "-k",
        metavar="FOLDER",
        help="As -f, for what your kustomize or kubectl renders of a folder. Repeatable.",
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


@dataclass(frozen=True)
class SourceOptions:
    filename: Files = None
    kustomize: Kustomizations = None
    live: Live = False
    namespace: Namespace = None
    kubeconfig: Kubeconfig = None
    context: KubeContext = None
    kubernetes_version: KubernetesVersion = None

    def source(self) -> "Source":
        from scheduler.analysis.sources import Source
        from scheduler.model.release import named_release

        files, release = tuple(self.filename or ()), named_release(self.kubernetes_version)
        return Source(
            files,
            self.live,
            self.namespace,
            self.kubeconfig,
            self.context,
            release,
            tuple(self.kustomize or ()),
        )
