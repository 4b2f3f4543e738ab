"""What a column can mean, and the words for it: `priority`, `memory_gib`, `label:team`."""

from typing import Literal, NamedTuple

from scheduler.errors import InputError
from scheduler.loader.formats.sheets import column_name
from scheduler.model.node_rules import ZONE
from scheduler.model.spelling import closest

Table = Literal["nodes", "pods"]

QUANTITY = "quantity"
"""The unit of cells that carry their own, such as `500m` or `4Gi`."""
KEYED = ("label", "annotation", "resource")
MOMENTS = ("creation_time", "scheduled_time", "deletion_time")

_BYTES = {"bytes": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_BYTES |= {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, QUANTITY: 1}
_SECONDS = {"": 1, "seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
_UNITS: dict[str, dict[str, float]] = {
    "cpu": {"milli": 1, "cores": 1000, "percent": 10, QUANTITY: 1},
    "memory": {**_BYTES},
    "resource": {"": 1, **_BYTES},
    "num_gpu": {"": 1000, "percent": 10},
    **{field: {**_SECONDS, "ms": 1e-3, "us": 1e-6, "ns": 1e-9} for field in (*MOMENTS, "duration")},
}
"""By field, each unit in millicores, bytes, thousandths of a card or seconds."""

_IN_BOTH = ("name", "count", "cpu", "memory", "num_gpu", *KEYED, "ignore")
FIELDS: dict[Table, tuple[str, ...]] = {
    "nodes": (*_IN_BOTH, "model"),
    "pods": (
        *(*_IN_BOTH, "gpu_milli", "gpu_spec", *MOMENTS, "duration"),
        *("namespace", "priority", "group", "max_per_node"),
    ),
}


class Meaning(NamedTuple):
    field: str
    key: str = ""
    """Which label, annotation or resource. Empty for the column's heading."""
    unit: str = ""

    @property
    def scale(self) -> float:
        return _UNITS[self.field][self.unit]


WORDS = {
    f"{field}_{unit}".rstrip("_"): Meaning(field, unit=unit)
    for field in (*FIELDS["nodes"], *FIELDS["pods"])
    for unit in _UNITS.get(field, [""])
} | {"sn": Meaning("name"), "gpu": Meaning("num_gpu"), "zone": Meaning("label", ZONE)}


def meaning_of_heading(heading: str) -> Meaning | None:
    """A heading of `label` or `resource` alone is likelier to be a word of the user's own."""
    meaning = _meaning(heading)
    if meaning is None or (meaning.field in (*KEYED, "ignore") and not meaning.key):
        return None
    return meaning


def read_meanings(text: str, where: str) -> list[Meaning]:
    """Reads meanings that are separated by commas."""
    meanings = []
    for word in map(str.strip, text.split(",")):
        if (meaning := _meaning(word)) is None:
            raise InputError(f"{where}: {word!r} is not a meaning; {_advice(word)}")
        meanings.append(meaning)
    return meanings


def _meaning(word: str) -> Meaning | None:
    head, colon, key = map(str.strip, word.partition(":"))
    meaning = WORDS.get(column_name(head))
    if meaning is None or not colon:
        return meaning
    takes_key = meaning.field in KEYED and not meaning.key
    return meaning._replace(key=key) if key and takes_key else None


def _advice(word: str) -> str:
    head = column_name(word.partition(":")[0])
    for field, units in _UNITS.items():
        if head not in WORDS and (head == field or head.startswith(f"{field}_")):
            return f"say one of {', '.join(f'{field}_{unit}'.rstrip('_') for unit in units)}"
    if head in KEYED:
        return f"say {head} or {head}:NAME"
    if meant := closest(head, WORDS):
        return f"did you mean {meant}?"
    usual = {meaning.field: word for word, meaning in reversed(WORDS.items()) if not meaning.key}
    usual |= {field: field for field in usual if field in WORDS}
    return f"known: {', '.join(sorted(usual.values()))}"
