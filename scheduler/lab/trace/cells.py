"""Reads one row as a node or a pod, but for the pod's times."""

import re
from collections.abc import Mapping

from scheduler.errors import InputError
from scheduler.lab.trace.entries import MIB, Amounts, Pairs, TraceNode, TracePod
from scheduler.lab.trace.layout import Column, Layout
from scheduler.lab.trace.meanings import QUANTITY
from scheduler.loader.formats.sheets import Row
from scheduler.model.quantity import MAX_ALLOCATABLE, parse_milli, to_units
from scheduler.model.syntax import MAX_INT32
from scheduler.policies.gpu_cards import MAX_CARDS, WHOLE

# A fraction of one of these is a sign of other units.
_INDIVISIBLE = ("", "milli", "bytes", "mib")
_NO_LIMIT = -1


def read_node(row: Row, layout: Layout, name: str) -> TraceNode:
    cards, part = divmod(_gpu(row, layout["num_gpu"]) or 0, WHOLE)
    if part or cards > MAX_CARDS:
        cause = f"a node may have {MAX_CARDS} cards at most, and only whole ones"
        raise row.error(layout["num_gpu"].heading, cause)
    return TraceNode(
        row.text(layout["name"].heading) or name,
        *_size(row, layout),
        cards,
        row.text(layout["model"].heading).upper(),
        _amounts(row, layout.resources),
        _texts(row, layout.labels),
        _texts(row, layout.annotations),
    )


def read_pod(row: Row, layout: Layout, name: str) -> TracePod:
    gpu = _gpu_request(row, layout)
    listed = re.split("[|,;]", row.text(layout["gpu_spec"].heading).upper()) if gpu else []
    group = row.text(layout["group"].heading)
    if (limit := _limit(row, layout["max_per_node"].heading)) and not group:
        raise row.error(layout["group"].heading, "is empty, but the pod has a limit per node")
    return TracePod(
        row.text(layout["name"].heading) or name,
        *_size(row, layout),
        gpu,
        tuple(sorted({model.strip() for model in listed} - {""})),
        namespace=row.text(layout["namespace"].heading) or "default",
        priority=_int32(row, layout["priority"].heading),
        group=group,
        max_per_node=limit,
        resources=_amounts(row, layout.resources),
        labels=_texts(row, layout.labels),
        annotations=_texts(row, layout.annotations),
    )


def _size(row: Row, layout: Layout) -> tuple[int, float]:
    cpu, memory = _amount(row, layout["cpu"]), _amount(row, layout["memory"])
    return cpu, memory / MIB if memory % MIB else memory // MIB


def _amounts(row: Row, columns: Mapping[str, Column]) -> Amounts:
    filled = ((name, each) for name, each in columns.items() if row.cells[each.heading])
    return tuple((name, amount) for name, each in filled if (amount := _amount(row, each)))


def _texts(row: Row, columns: Mapping[str, Column]) -> Pairs:
    texts = ((key, str(row.cells[each.heading])) for key, each in columns.items())
    return tuple((key, text) for key, text in texts if text)


def _amount(row: Row, column: Column) -> int:
    """In millicores, or in whole units such as bytes."""
    heading, meaning = column.heading, column.meaning
    if meaning.unit == QUANTITY:
        try:
            milli = parse_milli(row.cells[heading])
        except InputError as error:
            raise row.error(heading, str(error)) from None
        amount = to_units({meaning.field: milli}, MAX_ALLOCATABLE + 1)[meaning.field]
    elif meaning.unit in _INDIVISIBLE:
        amount = row.whole(heading) * int(meaning.scale)
    else:
        amount = _scaled(row, column)
    if amount > MAX_ALLOCATABLE:
        raise row.error(heading, f"{row.cells[heading]} is too large")
    return amount


def _scaled(row: Row, column: Column) -> int:
    """Rounded to the nearest unit, but never from something to nothing."""
    if (value := row.number(column.heading)) is None:
        raise row.error(column.heading, f"{row.cells[column.heading]!r} is not a number")
    return max(round(value * column.meaning.scale), int(value > 0))


def _gpu(row: Row, column: Column) -> int | None:
    return _scaled(row, column) if row.cells.get(column.heading) else None


def _gpu_request(row: Row, layout: Layout) -> int:
    cards, milli = layout["num_gpu"].heading, layout["gpu_milli"].heading
    if (gpu := _gpu(row, layout["num_gpu"])) is None:
        gpu = WHOLE if row.whole(milli, 0) else 0
    if gpu > WHOLE and gpu % WHOLE:
        raise row.error(cards, "must be a share of one card, or whole cards")
    share = row.whole(milli, WHOLE)
    if gpu == WHOLE and not 0 < share <= WHOLE:
        raise row.error(milli, f"must be from 1 to {WHOLE}, the share of one card")
    if gpu != WHOLE and share not in (0, WHOLE, gpu):
        raise row.error(milli, f"is a share of one card, but {cards} is {row.cells[cards]}")
    return share if gpu == WHOLE else gpu


def _limit(row: Row, heading: str) -> int | None:
    if not row.text(heading) or (limit := _int32(row, heading)) == _NO_LIMIT:
        return None
    if limit < 1:
        raise row.error(heading, f"must be 1 or more, or else {_NO_LIMIT} or empty for no limit")
    return limit


def _int32(row: Row, heading: str) -> int:
    if abs(number := row.whole(heading, 0, signed=True)) > MAX_INT32:
        raise row.error(heading, f"{number} is too large")
    return number
