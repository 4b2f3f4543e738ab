"""The nodes' taints by effect, key and value, so that tolerations are matched by look-up."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scheduler.cluster.tally import Tallies, Tally
from scheduler.cluster.vectors import Numbers
from scheduler.model.node_rules import tolerates
from scheduler.model.selectors import NUMERIC_OPERATORS
from scheduler.model.wire import Taint, Toleration

_UNLISTED = "<other>"
"""A key or value that no toleration can name, so only a wildcard toleration matches it."""


class TaintIndex:
    def __init__(self) -> None:
        self._by_effect: Tallies[str] = Tallies()
        self._by_key: Tallies[tuple[str, str]] = Tallies()
        self._by_value: dict[tuple[str, str], Tallies[str]] = {}

    def add(self, taints: Iterable[Taint], row: int, sign: int) -> None:
        for taint in taints:
            key = taint.effect, taint.key
            self._by_effect.add(taint.effect, row, sign)
            self._by_key.add(key, row, sign)
            self._by_value.setdefault(key, Tallies()).add(taint.value, row, sign)
            if key not in self._by_key:
                del self._by_value[key]

    def untolerated(
        self, tolerations: Sequence[Toleration], effects: Iterable[str], size: int
    ) -> Numbers:
        counts = np.zeros(size)
        for effect in effects:
            tainted = self._by_effect.get(effect)
            if tainted and not tolerates(tolerations, Taint(_UNLISTED, _UNLISTED, effect)):
                counts[tainted.rows] += tainted.counts
                for tolerated in self._tolerated(tolerations, effect):
                    counts[tolerated.rows] -= tolerated.counts
        return counts

    def _tolerated(self, tolerations: Sequence[Toleration], effect: str) -> Iterator[Tally]:
        by_key: dict[str, list[Toleration]] = {}
        for each in tolerations:
            if (effect, each.key) in self._by_key:
                by_key.setdefault(each.key, []).append(each)
        for key, own in by_key.items():
            if tolerates(own, Taint(key, _UNLISTED, effect)):
                yield self._by_key[effect, key]
                continue
            present = self._by_value[effect, key]
            compares = any(each.operator in NUMERIC_OPERATORS for each in own)
            for value in present if compares else {each.value for each in own}:
                if value in present and tolerates(own, Taint(key, value, effect)):
                    yield present[value]
