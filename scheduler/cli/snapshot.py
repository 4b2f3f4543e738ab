import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scheduler.cli.options import Debug
from scheduler.cli.sources import SourceOptions
from scheduler.telemetry.logs import gather_warnings

SnapshotFormat = StrEnum("SnapshotFormat", ["json", "yaml"])


def snapshot(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Written atomically. Without it, stdout.")
    ] = None,
    output: Annotated[
        SnapshotFormat | None,
        Option("--output", "-o", help="By default json, or yaml if FILE's name says so."),
    ] = None,
    keep_annotation: Annotated[
        list[str] | None,
        Option(metavar="PREFIX", help="Also keep these annotations, for a plugin. Repeatable."),
    ] = None,
    *,
    origin: SourceOptions,
    debug: Debug = False,
) -> None:
    """Save what scheduling reads from a cluster, as a Kubernetes List."""
    from scheduler.analysis.snapshot import snapshot_text
    from scheduler.analysis.sources import input_of
    from scheduler.loader.saving import save
    from scheduler.loader.schema.input_kinds import READ_KINDS
    from scheduler.sim.objects import ObjectSet

    gather_warnings()
    source = origin.source()
    given, release = input_of(source)
    entries = ObjectSet(given, assume_classes=True).entries(*READ_KINDS)
    named_yaml = file is not None and file.suffix.lower() in (".yaml", ".yml")
    as_yaml = output is SnapshotFormat.yaml if output else named_yaml
    text = snapshot_text(entries, release, as_yaml=as_yaml, annotations=keep_annotation or ())
    if file is None or str(file) == "-":
        sys.stdout.buffer.writelines(text)
    else:
        save(file, text, mode=0o600)
        print(f"saved {len(entries):,} objects", file=sys.stderr)
