"""Finds devices for some claims among one node's pools.

As upstream, the search is depth-first over claims, requests and devices, and the first solution
wins. A selector's error counts only if the search gets to that device.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from scheduler.cluster.device_pools import Fields, Match, Pool, Selection, all_fields
from scheduler.cluster.view import ClusterView
from scheduler.model import kinds
from scheduler.model.resource_claims import MAX_DEVICES, DeviceId, Needs, Option
from scheduler.model.wire_devices import Attribute

MAX_STEPS = 20_000
"""For one node. It stands for upstream's `filterTimeout`, which would make results vary."""


class AllocationError(Exception):
    """Ends the attempt. `{claim}` in the text stands for the claim with this index."""

    def __init__(self, text: str, claim: int = 0) -> None:
        super().__init__(text, claim)


class SearchTooLongError(Exception):
    pass


class Choice(NamedTuple):
    """An option of a request, with its class looked up."""

    claim: int
    option: Option
    selection: Selection
    class_selectors: int
    constraints: tuple[tuple[Hashable, str], ...]
    """Those that apply to it, each with its attribute."""


class Demand(NamedTuple):
    """The requests of the claims that are to be allocated, in order."""

    requests: tuple[tuple[Choice, ...], ...]
    fields: Fields

    @classmethod
    def of(cls, claims: Sequence[Needs], cluster: ClusterView) -> "Demand":
        """Their classes must exist. Raises `CelMissingError`."""

        def choice(claim: int, option: Option) -> Choice:
            of_class = cluster.objects[kinds.DEVICE_CLASS][option.device_class].selectors
            selection = cluster.devices.selection(of_class + option.selectors, option.tolerations)
            constraints = tuple(
                ((claim, i), each.match_attribute)
                for i, each in enumerate(claims[claim].constraints)
                if option.is_among(each.requests)
            )
            return Choice(claim, option, selection, len(of_class), constraints)

        requests = tuple(
            tuple(choice(claim, option) for option in options)
            for claim, needs in enumerate(claims)
            for options in needs.requests
        )
        matched = frozenset(c.match_attribute for needs in claims for c in needs.constraints)
        selected = (each.selection.fields for choices in requests for each in choices)
        return cls(requests, all_fields([matched, *selected]))


class Pick(NamedTuple):
    choice: Choice
    pool: Pool
    position: int
    """In the pool."""


class Search:
    """Devices are numbered through the pools, and sets of them are integers with a bit for each."""

    def __init__(self, demand: Demand, pools: Sequence[Pool], first: Sequence[DeviceId] = ()):
        """The devices of `first` are tried before the rest, in that order."""
        self._requests, self._pools = demand.requests, pools
        self._offsets = [0, *accumulate(len(pool.devices) for pool in pools)]
        self._devices = [(pool, i) for pool in pools for i in range(len(pool.devices))]
        self._order = list(range(len(self._devices)))
        if ranks := {device: rank for rank, device in enumerate(dict.fromkeys(first))}:
            self._order.sort(key=lambda device: ranks.get(self._id(device), len(ranks)))
        self._taken = self._joined([pool.taken for pool in pools])
        self._invalid = self._joined([bool(p.duplicate) * (2 ** len(p.devices) - 1) for p in pools])
        self._matches = {c.selection: self._match(c) for each in demand.requests for c in each}
        self._picks: list[tuple[Choice, int]] = []
        self._agreed: dict[Hashable, Attribute] = {}
        """By constraint, the value of the devices picked so far."""
        self.steps = 0

    def run(self) -> list[Pick] | None:
        """Raises `AllocationError` and `SearchTooLongError`."""
        fewest: dict[int, int] = {}
        for choices in self._requests:
            claim = choices[0].claim
            fewest[claim] = fewest.get(claim, 0) + min(map(self._size, choices))
        for claim, count in fewest.items():
            if count > MAX_DEVICES:
                text = f"number of requested devices {count} exceeds the claim limit"
                raise AllocationError(f"claim {{claim}}: {text} of {MAX_DEVICES}", claim)
        try:
            found = self._allocate(0)
        except RecursionError:
            raise SearchTooLongError from None
        return [Pick(c, *self._devices[device]) for c, device in self._picks] if found else None

    def _size(self, choice: Choice) -> int:
        if choice.option.devices is not None:
            return choice.option.devices
        match = self._matches[choice.selection]
        for pool, offset in zip(self._pools, self._offsets):
            if pool.incomplete or pool.duplicate:
                state = "being updated" if pool.incomplete else "invalid"
                text = f"but resource pool {pool.driver}/{pool.name} is currently {state}"
                raise _request_error(choice, f"asks for all devices, {text}")
            for device in range(offset, offset + len(pool.devices)):
                if match.failing >> device & 1:
                    raise self._selector_error(choice, device)
        return match.matching.bit_count()

    def _allocate(self, request: int) -> bool:
        if request == len(self._requests):
            return True
        for choice in self._requests[request]:
            size = self._size(choice)
            held = sum(each.claim == choice.claim for each, _ in self._picks)
            if not size or held + size > MAX_DEVICES:
                continue
            if choice.option.devices is None:
                if self._take_all(request, choice):
                    return True
            elif self._take(request, choice, size, 0):
                return True
        return False

    def _take_all(self, request: int, choice: Choice) -> bool:
        match, before = self._matches[choice.selection], (len(self._picks), self._agreed)
        for device in (each for each in self._order if match.matching >> each & 1):
            if self._unavailable(choice) >> device & 1:
                break
            if not self._pick(choice, device):
                text = "because a claim constraint would not be satisfied"
                name = "/".join(self._id(device))
                raise _request_error(choice, f"cannot add device {name} {text}")
        else:
            if self._allocate(request + 1):
                return True
        self._go_back_to(*before)
        return False

    def _take(self, request: int, choice: Choice, count: int, start: int) -> bool:
        """Takes `count` devices from this place in the order on, and then the next request's."""
        if not count:
            return self._allocate(request + 1)
        match, available = self._matches[choice.selection], ~self._unavailable(choice)
        enough = (match.matching & available).bit_count() >= count
        worth_a_look = self._invalid | (match.failing | match.matching * enough) & available
        before, tried = (len(self._picks), self._agreed), set[Hashable]()
        for place, device in self._from(start, worth_a_look):
            if self._invalid >> device & 1:
                pool = self._devices[device][0]
                raise AllocationError(
                    f"pool {pool.name} is invalid: duplicate device name {pool.duplicate}"
                )
            if match.failing >> device & 1:
                raise self._selector_error(choice, device)
            # Where one device has led nowhere, so would any that no request can tell from it.
            if tried and self._likeness[device] in tried:
                continue
            if self._pick(choice, device) and self._take(request, choice, count - 1, place + 1):
                return True
            self._go_back_to(*before)
            tried.add(self._likeness[device])
        return False

    def _from(self, start: int, among: int) -> Iterator[tuple[int, int]]:
        places = range(start, len(self._order)) if among else ()
        return ((place, self._order[place]) for place in places if among >> self._order[place] & 1)

    def _unavailable(self, choice: Choice) -> int:
        """Admin access ignores other claims, though the pod's later claims do not ignore it."""
        admin = choice.option.admin_access
        unavailable = self._matches[choice.selection].blocked | (0 if admin else self._taken)
        for each, device in self._picks:
            unavailable |= (not admin or each.claim == choice.claim) << device
        return unavailable

    def _pick(self, choice: Choice, device: int) -> bool:
        """Adds a device, unless a constraint forbids it."""
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise SearchTooLongError
        for constraint, attribute in choice.constraints:
            value = self._attribute(device, attribute)
            if value is None or self._agreed.get(constraint, value) != value:
                return False
            self._agreed = self._agreed | {constraint: value}
        self._picks.append((choice, device))
        return True

    def _go_back_to(self, picks: int, agreed: dict[Hashable, Attribute]) -> None:
        del self._picks[picks:]
        self._agreed = agreed

    @cached_property
    def _likeness(self) -> list[Hashable]:
        sets = [self._taken, *(bits for match in self._matches.values() for bits in match[:3])]
        attributes = {a for each in self._requests for c in each for _, a in c.constraints}
        return [
            (*(bits >> i & 1 for bits in sets), *(self._attribute(i, each) for each in attributes))
            for i in range(len(self._devices))
        ]

    def _match(self, choice: Choice) -> Match:
        matches = [choice.selection.among(pool) for pool in self._pools]
        if len(matches) == 1:
            return matches[0]
        return Match(
            self._joined([each.matching for each in matches]),
            self._joined([each.failing for each in matches]),
            self._joined([each.blocked for each in matches]),
            frozenset(),
        )

    def _joined(self, by_pool: Sequence[int]) -> int:
        return sum(bits << offset for bits, offset in zip(by_pool, self._offsets))

    def _attribute(self, device: int, name: str) -> Attribute | None:
        pool, i = self._devices[device]
        return pool.devices[i].traits.attribute(name)

    def _id(self, device: int) -> DeviceId:
        pool, i = self._devices[device]
        return pool.driver, pool.name, pool.devices[i].name

    def _selector_error(self, choice: Choice, device: int) -> AllocationError:
        pool, i = self._devices[device]
        selector, error = choice.selection.evaluate(pool.devices[i].traits)
        if selector < choice.class_selectors:
            text = f"class {choice.option.device_class}: selector #{selector}"
        else:
            text = f"claim {{claim}}: selector #{selector - choice.class_selectors}"
        return AllocationError(f"{text}: {error}", choice.claim)


def _request_error(choice: Choice, text: str) -> AllocationError:
    request = choice.option.name.rpartition("/")[2]
    return AllocationError(f"claim {{claim}}, request {request}: {text}", choice.claim)
