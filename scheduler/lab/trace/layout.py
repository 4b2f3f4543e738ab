"""Which column holds what: by the user's mapping, by a known trace's headings, or by its name."""

import logging
from collections.abc import Iterator, Mapping
from enum import IntEnum, auto
from typing import NamedTuple

from scheduler.errors import InputError
from scheduler.lab.trace.entries import GROUP_LABEL
from scheduler.lab.trace.meanings import (
    FIELDS,
    KEYED,
    MOMENTS,
    WORDS,
    Meaning,
    Table,
    meaning_of_heading,
    read_meanings,
)
from scheduler.loader.formats.sheets import Row, Sheet, column_name, refuse_misspelling
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.spelling import closest, suggestion
from scheduler.policies.gpu_cards import GPU, MODEL

logger = logging.getLogger(__name__)

_OPENB: dict[Table, tuple[str, ...]] = {
    "nodes": ("sn", "cpu_milli", "memory_mib", "gpu", "model"),
    "pods": ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec", *MOMENTS),
}
# As labels, they would make replicas of unrelated pods.
_OPENB_UNUSED = ("qos", "pod_phase")

_DLRM = {
    "instance_sn": "name",
    "role": "label",
    "app_name": "group,label",
    "cpu_request": "cpu_cores",
    "memory_request": "memory_gib",
    "gpu_request": "num_gpu",
    "rdma_request": "resource:rdma",
    "disk_request": "resource:disk",
    "max_instance_per_node": "max_per_node",
    **{f"{name}_limit": "ignore" for name in ("cpu", "memory", "gpu", "rdma", "disk")},
}
_DLRM_MARKS = {"instance_sn", "max_instance_per_node"}
"""Its other headings could be any trace's, in other units."""

_EVERYDAY_WORDS = ("count", "priority", "duration", "group", "namespace")
_TEXT = ("label", "annotation")
_FREE_TEXT = (*_TEXT, "group", "namespace")
_TAKEN = {
    "resource": ("cpu", "memory", "gpu", GPU, "pods", "node"),
    "label": (HOSTNAME, MODEL),
}


class _Claim(IntEnum):
    """Of two columns with one meaning, the later of these gets it."""

    HEADING = auto()
    KNOWN_TRACE = auto()
    MAPPED = auto()


class Column(NamedTuple):
    heading: str
    meaning: Meaning
    position: int = -1
    claim: _Claim = _Claim.HEADING


_ABSENT = Column("", Meaning(""))


class ColumnMap:
    """The user's `columns`. A heading applies to both tables, or to one as in `pods:HEADING`."""

    def __init__(self, columns: Mapping[str, str] | None) -> None:
        if not isinstance(columns, Mapping | None):
            raise InputError("columns: must be a dict, from a heading to its meaning")
        self._given: dict[tuple[str, str], tuple[str, list[Meaning]]] = {}
        for heading, text in (columns or {}).items():
            where = f"column {heading}"
            if not isinstance(text, str):
                raise InputError(f"{where}: its meaning must be text, such as 'label'")
            table, colon, rest = str(heading).strip().partition(":")
            table, name = (table, rest) if colon and table in FIELDS else ("", str(heading))
            key = table, column_name(name.strip())
            self._given.setdefault(key, (where, []))[1].extend(read_meanings(text, where))

    def is_known(self, table: Table, heading: str) -> bool:
        name = column_name(heading)
        mapped = (table, name) in self._given or ("", name) in self._given
        return mapped or name in _DLRM or meaning_of_heading(heading) is not None

    def meanings(self, table: Table, name: str) -> list[Meaning]:
        _, meanings = self._given.get((table, name)) or self._given.get(("", name), ("", []))
        return [each for each in meanings if each.field in FIELDS[table]]

    def refuse_idle(self, sheets: Mapping[Table, Sheet]) -> None:
        """Raises for a mapping that would have no effect."""
        for (scope, name), (where, meanings) in self._given.items():
            headers = {
                table: set(map(column_name, sheet.headings)) - {""}
                for table, sheet in sheets.items()
                if scope in ("", table)
            }
            having = [table for table, header in headers.items() if name in header]
            shown = all(each.field == "annotation" for each in meanings)
            if name == "duration" and shown and "pods" in headers:
                continue  # it may be worked out from the times
            if not having:
                hint = suggestion(name, set().union(*headers.values()))
                raise InputError(f"{where}: the {' and '.join(headers)} have no such heading{hint}")
            for each in meanings:
                if not any(each.field in FIELDS[table] for table in having):
                    raise InputError(f"{where}: {having[0]} have no {each.field}")


class Layout:
    """The columns of one table by their meanings."""

    def __init__(self, sheet: Sheet, table: Table, mapped: ColumnMap, *, timed: bool) -> None:
        self.sheet, self.table = sheet, table
        self._columns: dict[tuple[str, str], Column] = {}
        self._header = list(map(column_name, sheet.headings))
        self._ignored: set[int] = set()
        for column in sorted(self._candidates(mapped), key=lambda each: -each.claim):
            self._add(column)
        self._refuse_missing(timed=timed and table == "pods")
        self._report_unused()
        self.duration_keys = self._take_duration_keys(mapped) if table == "pods" else []
        """The annotations that give a pod's duration in seconds."""
        self.labels, self.annotations, self.resources = (
            {key: each for (its, key), each in sorted(self._columns.items()) if its == field}
            for field in KEYED
        )

    def __contains__(self, field: str) -> bool:
        return (field, "") in self._columns

    def __getitem__(self, field: str) -> Column:
        """A column that the table lacks reads as empty in every row."""
        return self._columns.get((field, ""), _ABSENT)

    @property
    def assumed(self) -> list[str]:
        """The columns that change a run because of their heading alone, which may be chance."""
        columns = (self[field] for field in _EVERYDAY_WORDS if field in self)
        return [
            each.heading
            for each in columns
            if each.claim is _Claim.HEADING and column_name(each.heading) in _EVERYDAY_WORDS
        ]

    def rows(self) -> Iterator[Row]:
        columns = self._columns.values()
        names = {each.position: each.heading for each in columns}
        return self.sheet.rows(
            names, {each.position for each in columns if each.meaning.field in _FREE_TEXT}
        )

    def _candidates(self, mapped: ColumnMap) -> Iterator[Column]:
        for position, (heading, name) in enumerate(zip(self.sheet.headings, self._header)):
            given = mapped.meanings(self.table, name)
            claims = [(each, _Claim.MAPPED) for each in given]
            # A label or an annotation adds to what the heading means. Anything else replaces it.
            if all(each.field in _TEXT for each in given):
                claims += self._own_meanings(heading, name)
            for meaning, claim in claims:
                if meaning.field in KEYED and not meaning.key:
                    meaning = meaning._replace(key=heading)
                yield Column(heading, meaning, position, claim)

    def _own_meanings(self, heading: str, name: str) -> list[tuple[Meaning, _Claim]]:
        if self.table == "pods" and name in _OPENB_UNUSED:
            return [(Meaning("ignore"), _Claim.KNOWN_TRACE)]
        if self.table == "pods" and name in _DLRM and _DLRM_MARKS.intersection(self._header):
            return [(each, _Claim.HEADING) for each in read_meanings(_DLRM[name], name)]
        meaning = meaning_of_heading(heading)
        if meaning is None or meaning.field not in FIELDS[self.table]:
            return []
        return [(meaning, _Claim.KNOWN_TRACE if name in _OPENB[self.table] else _Claim.HEADING)]

    def _add(self, column: Column) -> None:
        where, (field, key, _) = self.sheet.where, column.meaning
        if field == "ignore":
            self._ignored.add(column.position)
            return
        if key in _TAKEN.get(field, ()):
            raise InputError(
                f"{where}: {column.heading}: the lab keeps the {field} {key} for itself"
            )
        other = self._columns.setdefault((field, key), column)
        if other.claim > column.claim or other == column:
            return
        if other.position == column.position:
            raise InputError(f"{where}: {column.heading}: is given two units")
        if (name := self._header[column.position]) == self._header[other.position]:
            raise InputError(f"{where}: the column {name} appears twice")
        raise InputError(
            f"{where}: {other.heading} and {column.heading} both give the {field} {key}".rstrip()
            + "; map one to ignore"
        )

    def _refuse_missing(self, *, timed: bool) -> None:
        where = self.sheet.where
        needed = ["cpu_milli", "memory_mib", *(["creation_time"] if timed else [])]
        if missing := [word for word in needed if WORDS[word].field not in self]:
            raise InputError(
                f"{where}: the header has no column {' or '.join(missing)}; "
                f"if it has another name, pass --column HEADING={missing[0]}"
            )
        if "max_per_node" in self and "group" not in self:
            raise InputError(f"{where}: a limit per node needs a column that means group")
        label, group = self._columns.get(("label", GROUP_LABEL)), self._columns.get(("group", ""))
        if label and group and label.position != group.position:
            raise InputError(f"{where}: {label.heading}: the label {GROUP_LABEL} holds the group")

    def _report_unused(self) -> None:
        used = self._ignored | {each.position for each in self._columns.values()}
        absent = [
            word
            for word, (field, key, _) in WORDS.items()
            if field in FIELDS[self.table] and (field, key) not in self._columns
        ]
        for position, name in enumerate(self._header):
            if name and position not in used:
                alike = set() if name in WORDS else set(absent)  # a known word is no misspelling
                refuse_misspelling(self.sheet.where, name, alike & {*_OPENB[self.table]})
                meant = closest(name, alike, 0.8) or "MEANING"
                logger.warning(
                    "%s: the column %s is not used; see --column %s=%s",
                    *(self.sheet.where, name, name, meant),
                )

    def _take_duration_keys(self, mapped: ColumnMap) -> list[str]:
        duration = self._columns.get(("duration", ""))
        keys = [
            key
            for (field, key), each in self._columns.items()
            if field == "annotation" and duration and each.position == duration.position
        ]
        for key in keys:
            del self._columns["annotation", key]
        if "duration" not in self._header:
            shown = mapped.meanings("pods", "duration")
            keys += [each.key or "duration" for each in shown if each.field == "annotation"]
        if keys and "duration" not in self and "deletion_time" not in self:
            raise InputError(f"{self.sheet.where}: has no duration or deletion_time to annotate")
        return sorted(set(keys))
