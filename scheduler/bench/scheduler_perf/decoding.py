"""Reads data as upstream's decoder does, which is laxer than the API server."""

from collections.abc import Iterable
from typing import Any

from scheduler.model.shapes import Fields, Leaf, ListOf, MapOf, Shape


def as_upstream_reads(data: Any, shape: Shape) -> Any:
    """A copy with the shape's letter case in its fields, and numbers as text where it has text."""
    if isinstance(shape, Fields) and isinstance(data, dict):
        fields = respelt(data, (*shape.read, *(shape.unread or ())))
        return {k: as_upstream_reads(v, shape.read.get(k, Leaf.ANY)) for k, v in fields.items()}
    if isinstance(shape, MapOf) and isinstance(data, dict):
        return {key: as_upstream_reads(value, shape.item) for key, value in data.items()}
    if isinstance(shape, ListOf) and isinstance(data, list):
        return [as_upstream_reads(item, shape.item) for item in data]
    return str(data).lower() if shape is Leaf.TEXT and isinstance(data, int | float) else data


def respelt(data: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """A copy in which a key that differs from one of the names only in case is that name."""
    spelling = {name.lower(): name for name in names}
    return {spelling.get(key.lower(), key): value for key, value in data.items()}
