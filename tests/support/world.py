"""An API server's objects around one engine, whose writes show late or are refused."""

from copy import deepcopy
from itertools import cycle

import msgspec

from scheduler.engine.effects import Bind, Evict, ReleaseClaim, Report
from scheduler.engine.events import BindFailed, EvictionFailed, LeadershipEnded, ReleaseFailed
from tests.support.driver import Driver, record_of
from tests.support.objects import preempted

ANSWERS = ("done", "done late", "refused", "refused late")


def on_node(pod, node):
    return pod | {"spec": pod["spec"] | {"nodeName": node}}


class World:
    """A pod's UID is its name. The API server gives the `answers` in turn, over and over."""

    def __init__(self, plugins, answers, observer, on_bound):
        """`on_bound(uid)` is told of each reservation that is to end without a roll-back."""
        self.driver = Driver(plugins=plugins, observer=observer, start=0)
        self.engine, self._on_bound = self.driver.engine, on_bound
        self._answers = cycle(answers)
        self.objects = {}
        self.unanswered = []
        """Each effect that is under way, and whether it will be refused."""
        self.in_doubt = []
        """The Bindings that an earlier leader sent, and that will still land."""

    @property
    def now(self):
        return self.driver.now

    def all(self, kind):
        return [each for each in self.objects.values() if each["kind"] == kind]

    def pod(self, name):
        return self.objects.get(("Pod", name))

    def pending(self):
        return {
            pod["metadata"]["name"]
            for pod in self.all("Pod")
            if "nodeName" not in pod["spec"] and "deletionTimestamp" not in pod["metadata"]
            if pod.get("status", {}).get("phase") != "Succeeded"
        }

    def reserved(self):
        """By pod, its node."""
        return {uid: each.node.name for uid, each in self.engine.reservations.by_uid.items()}

    def doubted(self):
        """Likewise, where a former leadership's Binding may have landed."""
        in_doubt = self.engine.reservations.roll_backs.in_doubt
        return {uid: each.node.name for uid, each in in_doubt.items()}

    def held(self):
        return self.reserved() | self.doubted()

    def with_reservations(self):
        """The objects as they would be if every reserved pod were bound."""
        assumed = {("Pod", uid): on_node(self.pod(uid), n) for uid, n in self.reserved().items()}
        return list((self.objects | assumed).values())

    def put(self, item):
        name = item["metadata"]["name"]
        self.objects[item["kind"], name] = item
        if item["kind"] == "Pod":
            node = item["spec"].get("nodeName")
            finished = item.get("status", {}).get("phase") == "Succeeded"
            gone = finished or (not node and name not in self.pending())
            if self.held().get(name, "") == node or (gone and name in self.doubted()):
                self._on_bound(name)
        self.driver.put(item)

    def delete(self, item):
        if item["kind"] == "Pod" and item["metadata"]["name"] in self.doubted():
            self._on_bound(item["metadata"]["name"])  # for all that the scheduler can know
        del self.objects[item["kind"], item["metadata"]["name"]]
        self.driver.delete(item)

    def pass_time(self, seconds):
        self.driver.simulation.now += seconds

    def send(self, effects):
        for effect in effects:
            answer = next(self._answers)
            if answer.endswith("late"):
                self.unanswered.append((effect, answer == "refused late"))
            else:
                self._answer(effect, answer == "refused")

    def catch_up(self):
        while self.in_doubt:
            self._bind(self.in_doubt.pop(0))
        while self.unanswered:
            self._answer(*self.unanswered.pop(0))

    def end_leadership(self):
        """What is under way is dropped, but a Binding that will not be refused has been sent."""
        sent = [each for each, refused in self.unanswered if isinstance(each, Bind) and not refused]
        maybe_bound = frozenset(each.pod.uid for each in sent)
        self.unanswered, self.in_doubt = [], self.in_doubt + sent
        self._tell(LeadershipEnded(self.now, maybe_bound))

    def _tell(self, event):
        self.send(self.engine.handle(event))

    def _answer(self, effect, refused):
        match effect:
            case ReleaseClaim() if refused:
                self._tell(ReleaseFailed(self.now, effect.claim.key))
            case ReleaseClaim(claim=claim, after=after):
                stored = self.objects.get(("ResourceClaim", claim.name))
                if stored and record_of(stored)[1] == claim:
                    self._put_claim(stored, after.allocation, after.reserved_for)
            case Bind() if refused:
                self._write_claims(effect)
                self._tell(BindFailed(self.now, effect.pod.uid, "refused"))
            case Bind():
                self._bind(effect)
            case Evict():
                # A refusal comes at the last victim, after the others have gone through.
                for victim in effect.victims[: -1 if refused else None]:
                    if pod := self.pod(victim.name):
                        self.put(preempted(deepcopy(pod)))
                if refused:
                    self._tell(EvictionFailed(self.now, effect.preemptor.uid, "refused"))
            case Report() if not refused and (pod := self.pod(effect.pod.name)):
                nomination = {"nominatedNodeName": effect.nominated_node}
                self.put(pod | {"status": pod.get("status", {}) | nomination})

    def _bind(self, bind):
        name = bind.pod.name
        if name in self.pending() and self._write_claims(bind):
            self.put(on_node(self.pod(name), bind.node))
        else:
            self._tell(BindFailed(self.now, name, "the pod is bound, ending or gone"))

    def _write_claims(self, bind):
        """The pre-bind's part. It fails if a claim has changed, as the real writes do."""
        held = self.engine.cluster.assume_cache.by_pod.get(bind.pod.uid, ())
        for assumed in bind.hooks.assumed.get("DynamicResources", ()) if bind.hooks else ():
            stored = self.objects.get(("ResourceClaim", assumed.record.name))
            claim, wanted = stored and record_of(stored)[1], assumed.record.allocation
            if not claim or assumed not in held:
                return False
            if (
                claim.allocation.devices != wanted.devices
                if claim.allocation
                else not wanted.unwritten
            ):
                return False
            consumers = dict.fromkeys((*claim.reserved_for, *assumed.record.reserved_for))
            self._put_claim(stored, claim.allocation or wanted, list(consumers))
        return True

    def _put_claim(self, stored, allocation, consumers):
        written = allocation and (allocation.unwritten or stored["status"]["allocation"])
        status = {"allocation": written, "reservedFor": consumers}
        self.put(stored | {"status": msgspec.json.decode(msgspec.json.encode(status))})
