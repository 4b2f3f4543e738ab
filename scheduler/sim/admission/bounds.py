"""Admits new pods and claims within their namespace's LimitRanges and ResourceQuotas."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from copy import copy
from typing import TYPE_CHECKING, NamedTuple, Self

from scheduler.loader.entries import Entry
from scheduler.loader.schema import wire_extras
from scheduler.model import kinds, wire_storage
from scheduler.model.quantity import format_milli, parse_list
from scheduler.sim.admission import limit_ranges
from scheduler.sim.admission.quotas import Quota, Usage, claim_usage, pod_usage
from scheduler.sim.journal import Journal

if TYPE_CHECKING:
    from scheduler.sim.objects import ObjectSet


EXCEEDED = "exceeded quota"


class Request(NamedTuple):
    """To create a pod or a claim."""

    entry: Entry
    likeness: Hashable = None
    """If not None, it is equal for objects of one size, such as a workload's replicas."""


class _Footprint(NamedTuple):
    usage: Usage
    out_of_range: str


class Bounds:
    def __init__(self, objects: "ObjectSet") -> None:
        """Starts with the pods and claims that exist already."""
        self._objects, self._journal = objects, Journal()
        self._ranges: defaultdict[str, list[wire_extras.LimitRange]] = defaultdict(list)
        self._quotas: defaultdict[str, list[Quota]] = defaultdict(list)
        self._used: dict[tuple[str, str], int] = {}
        self._footprints: dict[Hashable, _Footprint] = {}
        for entry in objects.entries("LimitRange"):
            self._ranges[entry.namespace].append(objects.admitted(entry, wire_extras.LimitRange))
        quotas = {e.key: objects.admitted(e, wire_extras.Quota) for e in self._quota_entries()}
        for (_, namespace, name), each in quotas.items():
            self._quotas[namespace].append(Quota.read(f"{namespace}/{name}", each.spec))
        for entry in objects.entries("Pod", kinds.CLAIM.name) if quotas else ():
            if self._quotas.get(entry.namespace) and objects.exists(entry):
                self._charge(Request(entry), 1)
        # A quota from `kubectl get` may come without the pods that it counts.
        for entry in (each for each in self._quota_entries() if not each.trusted):
            for name, amount in parse_list(quotas[entry.key].status.used).items():
                key = f"{entry.namespace}/{entry.name}", name
                self._used[key] = max(self._used.get(key, 0), amount)

    def recorded_in(self, journal: Journal) -> Self:
        """A copy whose changes a trial can undo."""
        result = copy(self)
        result._used, result._journal = dict(self._used), journal
        return result

    def apply_to(self, namespace: str) -> bool:
        return bool(self._ranges.get(namespace) or self._quotas.get(namespace))

    def quotas_of(self, namespace: str) -> list[Quota]:
        return self._quotas.get(namespace, [])

    def admit(self, request: Request) -> str:
        """Why the object is refused, or "". It then counts against its quotas."""
        if not self.apply_to(request.entry.namespace):
            return ""
        refusal = self.refusal_at_any_usage(request) or next(self._excesses(request), "")
        if not refusal:
            self._charge(request, 1)
        return refusal

    def refusal_at_any_usage(self, request: Request) -> str:
        """Why the object is refused however much of its quotas is free, or ""."""
        if not self.apply_to(request.entry.namespace):
            return ""
        return self._footprint(request).out_of_range or next(self._omissions(request), "")

    def release(self, request: Request) -> None:
        self._charge(request, -1)

    def room_for(self, request: Request) -> float:
        """How many more like it the quotas would admit."""
        rooms = (
            (quota.hard[name] - self._used.get((quota.key, name), 0)) // amount
            for quota, name, amount in self._charges(request)
        )
        return min(rooms, default=math.inf)

    def _quota_entries(self) -> list[Entry]:
        return self._objects.entries("ResourceQuota")

    def _footprint(self, request: Request) -> _Footprint:
        entry, likeness = request
        if found := self._footprints.get(likeness):
            return found
        ranges = self._ranges.get(entry.namespace, ())
        if entry.kind == "Pod":
            pod = self._objects.admitted(entry, wire_extras.ScopedPod)
            found = _Footprint(pod_usage(pod), next(limit_ranges.pod_faults(pod, ranges), ""))
        else:
            claim = self._objects.admitted(entry, wire_storage.Claim)
            fault = next(limit_ranges.claim_faults(claim, ranges), "")
            found = _Footprint(claim_usage(claim), fault)
        if likeness is not None:
            self._footprints[likeness] = found
        return found

    def _charges(self, request: Request) -> Iterator[tuple[Quota, str, int]]:
        quotas = self.quotas_of(request.entry.namespace)
        if quotas:
            usage = self._footprint(request).usage
            for quota in (each for each in quotas if each.covers(usage)):
                amounts = ((name, usage.amounts.get(name)) for name in quota.hard)
                yield from ((quota, name, amount) for name, amount in amounts if amount)

    def _charge(self, request: Request, sign: int) -> None:
        for quota, name, amount in self._charges(request):
            key = quota.key, name
            self._journal.put(self._used, key, self._used.get(key, 0) + sign * amount)

    def _omissions(self, request: Request) -> Iterator[str]:
        usage = self._footprint(request).usage
        for quota in (e for e in self.quotas_of(request.entry.namespace) if e.covers(usage)):
            for name in sorted(quota.hard.keys() & usage.unspecified.keys()):
                containers = ", ".join(usage.unspecified[name])
                yield f"ResourceQuota {quota.key}: must specify {name} for {containers}"

    def _excesses(self, request: Request) -> Iterator[str]:
        for quota, name, amount in self._charges(request):
            used = self._used.get((quota.key, name), 0)
            if used + amount > quota.hard[name]:
                wanted, taken, most = (
                    format_milli(name, n) for n in (amount, used, quota.hard[name])
                )
                yield (
                    f"{EXCEEDED}: ResourceQuota {quota.key} limits {name} to {most}, of which "
                    f"{taken} is used, and this needs {wanted}"
                )
