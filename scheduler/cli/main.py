"""The `tessera` command."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from scheduler import __version__
from scheduler.cli.bench import bench
from scheduler.cli.capacity import capacity
from scheduler.cli.demo import demo
from scheduler.cli.drain_check import drain_check
from scheduler.cli.explain import explain
from scheduler.cli.extender import extender
from scheduler.cli.help import Command, Group
from scheduler.cli.lab import lab
from scheduler.cli.lint import lint
from scheduler.cli.options import Debug, with_groups
from scheduler.cli.run import run
from scheduler.cli.sandbox import sandbox
from scheduler.cli.shadow import shadow
from scheduler.cli.simulate import simulate
from scheduler.cli.snapshot import snapshot
from scheduler.errors import ClusterError, InputError, TesseraError
from scheduler.telemetry.logs import report_error

BAD_INPUT, CLUSTER_FAILED, INTERNAL_ERROR = 2, 3, 70

_CANNOT_WRITE = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Commands(Group):
    def invoke(self, ctx: Any) -> Any:
        """Typer gives a closed pipe exit code 1, which here means that the answer is no."""
        with _output_checked():
            return super().invoke(ctx)


@contextmanager
def _output_checked() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        # Python flushes what is left once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise InputError(
            f"cannot write {error.filename or 'the output'}: {error.strerror}"
        ) from None


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_QUESTIONS = (explain, simulate, capacity, drain_check, lint, snapshot)
for command in (run, extender, shadow, *_QUESTIONS, demo, sandbox, bench):
    app.command(cls=Command)(with_groups(command))
app.add_typer(lab, name="lab")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tessera {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    debug: Debug = False,
) -> None:
    """A Kubernetes scheduler that decides as kube-scheduler does."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' names may exceed the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    state: dict[str, bool] = {}
    as_plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    if sys.stdout is None:
        _fail(InputError("cannot write the output: it is closed"))
    try:
        with _output_checked():
            app(prog_name="kubectl tessera" if as_plugin else "tessera", obj=state)
    except Exception as error:
        if state.get("debug"):
            import traceback

            traceback.print_exc()
        _fail(error)


def _fail(error: Exception) -> None:
    if isinstance(error, MemoryError):
        error = InputError("there is not enough memory for this input")
    with suppress(OSError):  # stderr may be on the same pipe or disk
        known = isinstance(error, TesseraError)
        report_error(str(error) if known else f"internal error: {error!r}; --debug shows where")
    codes = {InputError: BAD_INPUT, ClusterError: CLUSTER_FAILED}
    sys.exit(next((n for kind, n in codes.items() if isinstance(error, kind)), INTERNAL_ERROR))
