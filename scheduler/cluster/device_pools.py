"""A pool of devices as a node sees it, and which of them some selectors match.

Sets of a pool's devices are integers with one bit for each.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from scheduler.model import wire
from scheduler.model.cel import compile_selector
from scheduler.model.devices import Device, DeviceTaintRule, ResourceSlice, Traits
from scheduler.model.node_rules import tolerates

Fields = frozenset[str] | None
"""The names of attributes and capacities. None stands for all."""
_Seen = tuple[tuple[Traits, tuple[wire.Taint, ...], str], ...]

_MAX_LAYOUTS = 16
_MAX_MATCHES = 20_000


class Layout:
    """A pool's devices as far as some fields tell them apart. Pools that look alike share one."""

    __slots__ = ("__weakref__", "devices")

    def __init__(self, devices: _Seen) -> None:
        self.devices = devices


_LAYOUTS: WeakValueDictionary[_Seen, Layout] = WeakValueDictionary()


class Pool:
    """The slices of the newest generation that a node can see, in the order of their names."""

    def __init__(self, slices: Sequence[ResourceSlice], rules: Iterable[DeviceTaintRule]) -> None:
        self.slices = slices
        self.driver, self.name = slices[0].driver, slices[0].pool.name
        self.incomplete = len(slices) != slices[0].pool.resource_slice_count
        self.devices: list[Device] = [device for each in slices for device in each.devices]
        self.slice_of: list[ResourceSlice] = [each for each in slices for _ in each.devices]
        self.index_of = {device.name: i for i, device in enumerate(self.devices)}
        self.duplicate = ""
        """The name that two devices have, which makes the pool invalid."""
        if len(self.index_of) < len(self.devices):
            self.duplicate = Counter(each.name for each in self.devices).most_common(1)[0][0]
        self.taken = 0
        self.number = 0
        """Its place in the columns by pool."""
        self.rows: list[int] = []
        """The nodes that see it."""
        self._rules = list(rules)
        self._layouts: dict[Fields, Layout] = {}

    def layout(self, fields: Fields) -> Layout:
        layout = self._layouts.get(fields)
        if layout is None:
            seen = tuple(
                (each.traits.only(fields), self._taints_of(each), each.unsupported)
                for each in self.devices
            )
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[fields] = _LAYOUTS.setdefault(seen, Layout(seen))
        return layout

    def _taints_of(self, device: Device) -> tuple[wire.Taint, ...]:
        rules = (r for r in self._rules if r.applies_to(self.driver, self.name, device.name))
        return (*device.taints, *(each.taint for each in rules))


class Match(NamedTuple):
    matching: int
    failing: int
    """The devices on which a selector ends in an error."""
    blocked: int
    """Those that cannot be had, for a taint or a feature that is not supported."""
    unsupported: frozenset[str]
    """The features of the matching devices that are not."""


class Selection:
    """Selectors that must all match, and the taints that are tolerated."""

    def __init__(self, expressions: Iterable[str], tolerations: Sequence[wire.Toleration]) -> None:
        """Raises `CelMissingError`."""
        self._programs, self._tolerations = list(map(compile_selector, expressions)), tolerations
        self.fields = all_fields(each.fields for each in self._programs)
        self._matches: dict[Layout, Match] = {}

    def among(self, pool: Pool) -> Match:
        layout = pool.layout(self.fields)
        match = self._matches.get(layout)
        if match is None:
            if len(self._matches) >= _MAX_MATCHES:
                self._matches.clear()
            match = self._matches[layout] = self._match(layout)
        return match

    def evaluate(self, traits: Traits) -> tuple[int, bool | str]:
        """The first selector that does not give true, by its index, and its result."""
        for i, program in enumerate(self._programs):
            if (result := program.matches(traits)) is not True:
                return i, result
        return -1, True

    def _match(self, layout: Layout) -> Match:
        matching = failing = blocked = 0
        features = set()
        for i, (traits, taints, unsupported) in enumerate(layout.devices):
            _, result = self.evaluate(traits)
            matching |= (result is True) << i
            failing |= isinstance(result, str) << i
            if unsupported or not all(tolerates(self._tolerations, each) for each in taints):
                blocked |= 1 << i
            if unsupported and result is True:
                features.add(unsupported)
        return Match(matching, failing, blocked, frozenset(features))


def all_fields(several: Iterable[Fields]) -> Fields:
    union: frozenset[str] = frozenset()
    for fields in several:
        if fields is None:
            return None
        union |= fields
    return union
