"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Context, Option


def _note_debug(context: Context, debug: bool) -> bool:
    context.ensure_object(dict)["debug"] = debug or context.ensure_object(dict).get("debug")
    return debug


Debug = Annotated[bool, Option("--debug", callback=_note_debug, help="Show tracebacks.")]
Kubeconfig = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Instead of KUBECONFIG, ~/.kube/config or the pod's own credentials."
    ),
]
KubeContext = Annotated[
    str | None, Option("--context", metavar="NAME", help="A context of the kubeconfig.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A KubeSchedulerConfiguration.")
]
PluginFiles = Annotated[
    list[Path] | None,
    Option(
        "--plugin", metavar="FILE.py", help="Add this file's plugins to every profile. Repeatable."
    ),
]
Binaries = Annotated[
    Path | None,
    Option(
        metavar="FOLDER",
        help="Take etcd and Kubernetes from here instead of fetching. Or set TESSERA_BINARIES.",
    ),
]
Format = StrEnum("Format", ["table", "json", "yaml"])
OutputFormat = Annotated[Format, Option("--output", "-o", help="What to print.")]
