"""Tables as text, in kubectl's style."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from scheduler.report.page import Table
from scheduler.telemetry.terminal import printable, terminal_width, wrapped

_GAP = "   "
_NARROW = 20
"""A column is not made narrower than this to keep a table in one piece."""


def number(value: float | None, scale: float = 1) -> str:
    """Three significant digits, or all of a larger number's."""
    if value is None:
        return "-"
    value *= scale
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def shortened(text: str, letters: int) -> str:
    """Loses the middle, since names that are alike tend to differ at the end."""
    text, half = printable(text), (letters - 1) // 2
    return text if len(text) <= letters else f"{text[:half]}…{text[-half:]}"


def csv_cell(cell: object) -> object:
    """Marks text that a spreadsheet would take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def table_lines(
    header: Sequence[str], rows: Iterable[Sequence[object]], width: int, indent: str = ""
) -> Iterator[str]:
    """Long cells wrap to fit the terminal. If that is not enough, further columns follow below."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    room = width - len(indent)
    for i, columns in enumerate(_blocks([min(each, _NARROW) for each in widths], room)):
        if i:
            yield ""
        narrowed = _narrowed([widths[column] for column in columns], room)
        for line in lines:
            cells = (wrapped(line[column], most) for column, most in zip(columns, narrowed))
            for parts in zip_longest(*cells, fillvalue=""):
                yield indent + _GAP.join(map(str.ljust, parts, narrowed)).rstrip()


def render_text(facts: Iterable[str], tables: Iterable[Table]) -> str:
    width = terminal_width(sys.stdout)
    lines = [line for fact in facts for line in wrapped(printable(fact), width)]
    for table in tables:
        lines += ["", *wrapped(printable(table.title), width)]
        lines += table_lines(table.header, table.rows, width, "  ")
    return "\n".join(lines)


def _blocks(widths: Sequence[int], room: int) -> Iterator[list[int]]:
    """The columns that fit side by side. Each block starts with the first column."""
    block = [0]
    for column in range(1, len(widths)):
        if len(block) > 1 and _total([widths[each] for each in (*block, column)]) > room:
            yield block
            block = [0]
        block.append(column)
    yield block


def _narrowed(widths: list[int], room: int) -> list[int]:
    """Cuts the widest columns down until all fit."""
    widest = min(max(widths), room)
    while widest > 1 and _total([min(each, widest) for each in widths]) > room:
        widest -= 1
    return [min(each, widest) for each in widths]


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)
