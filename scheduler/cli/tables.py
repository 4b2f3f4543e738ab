"""Results on stdout, in kubectl's style."""

from collections.abc import Iterable, Sequence

from scheduler.cli.options import Format
from scheduler.report.text import table_lines
from scheduler.telemetry.terminal import answer_width


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    for line in table_lines(header, rows, answer_width(), indent):
        print(line)


def print_data(data: object, output: Format) -> None:
    import msgspec

    if output is Format.json:
        print(msgspec.json.format(msgspec.json.encode(data)).decode())
    else:
        from scheduler.loader.formats.yaml_writer import to_yaml

        print(to_yaml(msgspec.json.decode(msgspec.json.encode(data))).decode(), end="")
