"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turns each parameter that is a dataclass into one option for each of its fields."""
    groups: dict[str, Any] = {}
    flat: list[Parameter] = []
    for parameter in signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            flat += signature(groups[parameter.name]).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def call(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{each.name: options.pop(each.name) for each in fields(group)})
        command(**options)

    flat = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in flat]
    call.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call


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
