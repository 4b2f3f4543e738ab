"""On which nodes some claims can be allocated: by counting where that decides, else by search."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from scheduler.cluster.device_pools import Pool
from scheduler.cluster.vectors import Mask, Rows
from scheduler.cluster.view import InventoryView
from scheduler.framework.nodes import Nodes
from scheduler.framework.reasons import Fault, Unresolvable
from scheduler.model.resource_claims import MAX_DEVICES, ResourceClaim
from scheduler.plugins.dynamic_resources.allocator import (
    MAX_STEPS,
    AllocationError,
    Demand,
    Search,
    SearchTooLongError,
)

CANNOT_ALLOCATE = "cannot allocate all claims"
TIMED_OUT = "timed out trying to allocate devices"

_UNKNOWN, _FITS, _NO_FIT, _TIMED_OUT, _FIRST_ERROR = range(-1, 4)
_MAX_ERRORS = 16
_MAX_STATES = 20_000
_MAX_STEPS_IN_ALL = 25 * MAX_STEPS


def unallocatable(claims: Sequence[ResourceClaim], nodes: Nodes) -> Iterator[tuple[str, Mask]]:
    """Yields each reason with the candidates that it rules out."""
    devices = nodes.cluster.devices
    demand = Demand.of([each.needs for each in claims], nodes.cluster)
    counts = [devices.counts(each.selection) for choices in demand.requests for each in choices]
    reason = CANNOT_ALLOCATE
    if features := sorted({feature for each in counts for feature in each.unsupported}):
        reason += f" (Tessera does not support devices with {' or '.join(features)})"
    if len(counts) == 1 and not counts[0].irregular and (wanted := _plain_count(demand)):
        yield Unresolvable(reason), nodes.pick(counts[0].free) < wanted
        return
    searches = devices.remembered(demand, lambda: _Searches(demand, devices.inventory))
    outcomes = searches.outcomes(np.arange(len(nodes)) if nodes.rows is None else nodes.rows)
    yield Unresolvable(reason), outcomes == _NO_FIT
    yield Unresolvable(TIMED_OUT), (outcomes == _TIMED_OUT) | (outcomes == _UNKNOWN)
    for outcome, (text, claim) in enumerate(searches.errors, _FIRST_ERROR):
        yield Fault(text.replace("{claim}", claims[claim].key, 1)), outcomes == outcome


def _plain_count(demand: Demand) -> int:
    """How many free devices a lone request needs, or 0 if there is more to it than that."""
    [[choice]] = demand.requests
    wanted = choice.option.devices or 0
    plain = wanted <= MAX_DEVICES and not (choice.constraints or choice.option.admin_access)
    return wanted if plain else 0


class _Searches:
    """One demand's outcome on each node. Nodes whose devices look alike share one search."""

    def __init__(self, demand: Demand, inventory: InventoryView) -> None:
        self._demand, self._inventory, self._version = demand, inventory, -1
        self._by_row: Rows = np.zeros(0, np.intp)
        self._by_state: dict[Hashable, int] = {}
        self._steps = 0
        self.errors: list[tuple[str, int]] = []

    def outcomes(self, rows: Rows) -> Rows:
        """A node stays unknown if the others' searches have used up the budget."""
        inventory = self._inventory
        changed = inventory.changed_since(self._version)
        if changed is None:
            self._by_row, self.errors = np.full(len(inventory.by_row), _UNKNOWN), []
        for pool in changed or ():
            self._by_row[pool.rows] = _UNKNOWN
        self._version, self._steps = inventory.version, 0
        unknown = rows[self._by_row[rows] == _UNKNOWN]
        self._by_row[unknown] = [self._outcome(inventory.by_row[row]) for row in unknown.tolist()]
        return self._by_row[rows]

    def _outcome(self, pools: Sequence[Pool]) -> int:
        fields = self._demand.fields
        state = tuple([(p.layout(fields), p.taken, p.incomplete, p.duplicate) for p in pools])
        if (outcome := self._by_state.get(state)) is not None:
            return outcome
        if self._steps > _MAX_STEPS_IN_ALL:
            return _UNKNOWN
        search = Search(self._demand, pools)
        try:
            outcome = _NO_FIT if search.run() is None else _FITS
        except SearchTooLongError:
            outcome = _TIMED_OUT
        except AllocationError as error:  # not kept by state, since it may name the pool
            return self._code_of(error)
        finally:
            self._steps += search.steps
        if len(self._by_state) >= _MAX_STATES:
            self._by_state.clear()
        self._by_state[state] = outcome
        return outcome

    def _code_of(self, error: AllocationError) -> int:
        """Only one error is ever shown, so past a few the last stands for the rest."""
        if error.args not in self.errors and len(self.errors) < _MAX_ERRORS:
            self.errors.append(error.args)
        known = error.args in self.errors
        return _FIRST_ERROR + (self.errors.index(error.args) if known else _MAX_ERRORS - 1)
