"""Results on stdout, in kubectl's style."""

from collections.abc import Iterable, Sequence

from scheduler.cli.options import Format
from scheduler.telemetry.logs import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print(indent + "   ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def print_data(data: object, output: Format) -> None:
    import msgspec

    if output is Format.json:
        print(msgspec.json.format(msgspec.json.encode(data)).decode())
    else:
        print(msgspec.yaml.encode(data).decode(), end="")
