"""Output shared by `explain`, `simulate`, `capacity`, `drain-check` and `lint`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, TypeVar

from typer import Option

from scheduler.cli.options import Format
from scheduler.cli.tables import print_data, print_table
from scheduler.telemetry.logs import all_warnings
from scheduler.telemetry.terminal import say

T = TypeVar("T")

FORMAT_VERSION = 1
ANSWER_IS_NO = 1
SCREENFUL = 20

NodeTemplates = Annotated[
    list[str] | None,
    Option(
        "--node-template",
        metavar="FILE|NODE",
        help="A pool that can grow: a file of Nodes, or a node to copy. Repeatable.",
    ),
]


def print_answer(
    answer: T,
    output: Format,
    print_text: Callable[[T], None],
    warnings: Iterable[str],
    data: object = None,
) -> None:
    """`data` stands for the answer in JSON and YAML, if it has another shape there."""
    import msgspec

    every_warning = all_warnings(warnings)
    if output is Format.table:
        print_text(answer)
    else:
        fields = msgspec.to_builtins(data or answer) | {"warnings": every_warning}
        print_data({"version": FORMAT_VERSION} | fields, output)


def print_counts(heading: str, counts: Mapping[str, int], unit: str) -> None:
    """Prints a table of counts. If there are many, the smaller ones are summed in one row."""
    rows = [(name or "<none>", count) for name, count in counts.items() if count]
    if len(rows) > SCREENFUL:
        rows.sort(key=lambda row: -row[1])
        rest = rows[SCREENFUL:]
        rows[SCREENFUL:] = [(f"({len(rest)} more)", sum(count for _, count in rest))]
    if any(name and count for name, count in counts.items()):
        say()
        print_table((heading, unit), rows)


def print_pending(messages: Mapping[str, str], prefix: str = "Pending") -> None:
    """Prints each message once, with the Pending pods that share it."""
    from scheduler.model.wording import listed

    alike: dict[str, list[str]] = {}
    for pod, message in messages.items():
        alike.setdefault(message, []).append(pod)
    for message, pods in alike.items():
        say()
        say(f"{prefix}: {listed(pods)}")
        say(f"  {message}")
