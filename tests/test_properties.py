"""A state machine on the engine: events in any order, and what must hold after each.

A rule's `seed` makes its objects, so a failure shrinks to a short list of events that can be pasted
into a test. `--hypothesis-profile long` runs new examples for some minutes.

To cover a new feature, add a rule for its events, a plugin to `generate_hooks.py` if it has a hook,
and its promise as an invariant, or as a check of each turn, of each Bind or of the engine at rest.
"""

from collections import Counter
from copy import deepcopy
from itertools import count

import pytest
from hypothesis import event
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from scheduler.analysis.explain import explanation_of
from scheduler.cluster import group_counts, node_table
from scheduler.engine import wakeups
from scheduler.engine.effects import Bind, Evict
from scheduler.engine.observer import Observer
from scheduler.engine.queue import State
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.trial import Outcome
from scheduler.model.gangs import COSCHEDULING_LABEL
from tests.support import generate_devices
from tests.support.devices import member, pod_group, using
from tests.support.driver import Driver, record_of
from tests.support.generate import NAMESPACES, NODE_NAMES, POD_LABELS, ZONE, Generator
from tests.support.generate_hooks import FewPods, Hooks, PlannedError, annotations
from tests.support.generate_storage import mount_volumes, storage_objects
from tests.support.indexes import check
from tests.support.objects import apart_from, node, pod
from tests.support.reference import Reference
from tests.support.world import ANSWERS, World, on_node

NODES = NODE_NAMES[:7]
PLUGINS = list(Hooks().plugins)
UPDATES = ("relabel", "relabel", "annotate", "move", "resize", "terminate", "finish", "delete")
SMALL_LIMITS = [
    (group_counts, "MAX_GROUPS", 3),
    (group_counts, "MAX_READ_ONCE", 2),
    (node_table, "MAX_LABEL_COLUMNS", 2),
    (wakeups, "_MAX_OPENED_NODES", 1),
    (wakeups, "_MAX_POD_CHANGES", 2),
]
MOST_STEPS = 1000
GANGS = ("g0", "g1", "g2")

seeds = st.integers(0, 2**16)


class OnlyPlannedFailures(Observer):
    """The engine survives a hook that raises, which would hide a fault in these tests' own."""

    def plugin_failed(self, plugin, point, cause):
        assert PlannedError.__name__ in cause

    def hook_failed(self, pod, error):
        self.plugin_failed("", "", error.cause)

    def decided(self, decision):
        if decision.plugin_fault:
            self.plugin_failed("", "", decision.message)


class Scheduling(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch, self.hooks, self.world = pytest.MonkeyPatch(), Hooks(), None
        self.names, self.checks = (f"p{i}" for i in count()), count()
        self.arrived, self.behind_for, self.seen = [], 0, set()

    @initialize(
        plugins=st.just([])
        | st.lists(st.sampled_from(PLUGINS), unique=True)
        | st.permutations(PLUGINS),
        answers=st.lists(st.sampled_from(("done", *ANSWERS)), min_size=1, max_size=5),
        storage=st.booleans(),
        devices=st.booleans(),
        small_limits=st.booleans(),
        empty=st.sampled_from([False, False, False, True]),
        seed=seeds,
    )
    def start(self, plugins, answers, storage, devices, small_limits, empty, seed):
        for limit in SMALL_LIMITS if small_limits else ():
            self.patch.setattr(*limit)
        g, self.enabled, self.storage = Generator(seed), plugins, storage
        self.devices = devices
        self.rules_share, self.priorities = g.choice([0.05, 0.15, 0.3]), g.choice([1, 2, 3, 3])
        chosen = [self.hooks.plugins[name] for name in plugins]
        self.world = World(chosen, answers, OnlyPlannedFailures(), self.note_bound)
        self.engine = self.world.engine
        # The same few pods ask again and again, so that their counts are kept rather than built.
        self.askers = [g.pod("asker", rules=share) for share in (0.1, 0.3, 0.5, 0.5)]
        for asker in self.askers:
            asker["spec"]["priority"] = self.priorities  # no room is held against it
        if empty:
            return
        for name in g.sample(NODES, g.randint(3, 7)):
            self.world.put(g.node(name))
        for item in storage_objects(g, NODES) if storage else ():
            self.world.put(item)
        if devices:
            for item in (
                *generate_devices.classes(g),
                *(generate_devices.gpus(g, n) for n in NODES),
            ):
                self.world.put(item)
        self.gang_arrives(GANGS[0], g.random())
        self.another_scheduler_binds(6, g.random())
        self.pods_arrive(12, g.random())

    # Events

    @rule(name=st.sampled_from(NODES), seed=seeds)
    def node_is_added_or_changes(self, name, seed):
        self.world.put(Generator(seed).node(name))

    @rule(name=st.sampled_from(NAMESPACES), seed=seeds)
    def namespace_is_added_or_changes(self, name, seed):
        self.world.put(Generator(seed).namespace(name))

    @precondition(lambda self: self.storage)
    @rule(seed=seeds)
    def storage_changes(self, seed):
        g = Generator(seed)
        for item in self.burst(g, g.sample(list(storage_objects(g, NODES)), 12)):
            self.world.put(item)

    @precondition(lambda self: self.devices)
    @rule(seed=seeds)
    def devices_change(self, seed):
        g = Generator(seed)
        gpus = [generate_devices.gpus(g, g.choice(NODES)) for _ in range(3)]
        changes = [*gpus, generate_devices.nics(g), *generate_devices.classes(g)]
        for item in self.burst(g, g.sample(changes, 3)):
            self.world.put(item)

    @precondition(lambda self: self.world.all("ResourceClaim"))
    @rule()
    def unused_claims_are_deallocated(self):
        for claim in self.world.all("ResourceClaim"):
            consumers = claim.get("status", {}).get("reservedFor")
            if consumers and not any(self.world.pod(each["name"]) for each in consumers):
                self.world.put(claim | {"status": {}})

    @rule(name=st.sampled_from(GANGS), seed=seeds)
    def gang_arrives(self, name, seed):
        """Its members are alike, so that the greedy search must find any placement there is."""
        g, size = Generator(seed), Generator(name).randint(2, 5)
        shape = Generator(name + str(self.priorities))
        spec = {
            "cpu": shape.choice(["500m", "2", "3"]),
            "priority": shape.randrange(self.priorities),
        }
        spec["affinity"] = apart_from(name) if shape.chance(0.3) else {}
        members = [member(name, next(self.names), **spec) for _ in range(g.randint(1, size + 1))]
        for each in members if self.devices and g.chance(0.3) else ():
            self.claim_devices(g, each)
        group = pod_group(name, size, g.choice([None, None, ZONE]))
        for item in self.burst(g, g.sample([group, *members], len(members) + 1)):
            self.world.put(item)

    @rule(how_many=st.integers(1, 3), seed=seeds)
    def another_scheduler_binds(self, how_many, seed):
        g = Generator(seed)
        for _ in range(how_many):
            self.world.put(on_node(self.new_pod(g, 0.25), g.choice(NODES)))

    @rule(how_many=st.integers(1, 4), seed=seeds)
    def pods_arrive(self, how_many, seed):
        g = Generator(seed)
        for _ in range(how_many):
            self.arrived.append(self.new_pod(g, self.rules_share))
            if self.devices and g.chance(0.5):
                self.claim_devices(g, self.arrived[-1])
            self.world.put(self.arrived[-1])

    @precondition(lambda self: self.arrived)
    @rule(how_many=st.integers(1, 4), numbered=st.booleans(), seed=seeds)
    def replicas_arrive(self, how_many, numbered, seed):
        """`numbered` ones are alike to most filters, but are no replicas."""
        template = Generator(seed).choice(self.arrived[-3:])
        for _ in range(how_many):
            replica, name = deepcopy(template), next(self.names)
            replica["metadata"]["name"] = name
            replica["metadata"]["labels"] |= {"ordinal": name} if numbered else {}
            self.world.put(replica)

    @precondition(lambda self: self.world.all("Pod"))
    @rule(update=st.sampled_from(UPDATES), how_many=st.sampled_from([1, 3, 8]), seed=seeds)
    def pods_change(self, update, how_many, seed):
        g, pods = Generator(seed), [each["metadata"]["name"] for each in self.world.all("Pod")]
        for name in self.burst(g, g.sample(pods, min(how_many, len(pods)))):
            changed = deepcopy(self.world.pod(name))
            match update:
                case "relabel":
                    changed["metadata"]["labels"] = g.labels(POD_LABELS, 0.8)
                case "annotate":
                    changed["metadata"]["annotations"] = annotations(g, self.world.now)
                case "move":
                    changed = on_node(changed, g.choice(NODES))
                case "resize":
                    changed["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "10m"}}
                case "terminate":
                    changed["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
                case "finish":
                    changed["status"] = {"phase": "Succeeded"}
            (self.world.delete if update == "delete" else self.world.put)(changed)

    @precondition(lambda self: self.world.objects)
    @rule(seed=seeds)
    def object_is_deleted(self, seed):
        g = Generator(seed)
        kind = g.choice(sorted({kind for kind, _ in self.world.objects}))
        self.world.delete(g.choice(self.world.all(kind)))

    @precondition(lambda self: self.terminating())
    @rule(how_many=st.integers(1, 4))
    def terminating_pods_end(self, how_many):
        for ended in self.terminating()[:how_many]:
            self.world.delete(ended)

    @precondition(lambda self: self.world.unanswered or self.world.in_doubt)
    @rule()
    def late_answers_come(self):
        self.world.catch_up()

    @precondition(lambda self: self.engine.queue.entries)
    @rule(seconds=st.sampled_from([0.125, 0.5, 1, 3, 11, 301]))
    def time_passes(self, seconds):
        self.world.pass_time(seconds)

    @precondition(lambda self: self.engine.reservations.by_uid or self.engine.cluster.nominated)
    @rule()
    def leadership_ends(self):
        self.world.end_leadership()

    @precondition(lambda self: not self.behind_for)
    @rule(events=st.integers(2, 4))
    def scheduler_falls_behind(self, events):
        """It takes one step after each of the next events, so they meet unfinished work."""
        self.behind_for = events

    # After each event. Hypothesis runs the invariants in the order of their names.

    @invariant()
    def a_scheduler_comes_to_rest(self):
        """As the live loop does, it steps only while the engine says that something is due."""
        if self.behind_for:
            self.behind_for -= 1
            self.step()
            return
        steps = count()
        while self.engine.next_due() <= self.world.now:
            self.step()
            assert next(steps) < MOST_STEPS
        assert self.engine.step(self.world.now) is None
        self.check_sleepers()
        self.check_pods_at_permit()

    @invariant()
    def decisions_equal_the_references(self):
        asker = self.askers[(turn := next(self.checks)) % len(self.askers)]
        record = record_of(asker)[1]
        profile = self.engine.profile_for(record).only(lambda step: step.builtin)
        ours = explanation_of(self.engine.decide(record, profile.only(_never, "postFilter")))
        reference = Reference(self.world.with_reservations(), asker)
        assert (ours.feasible, ours.scores) == reference.decide()
        if turn % 5 == 4:
            check(self.engine.cluster)

    @invariant()
    def each_pending_pod_is_queued_or_reserved(self):
        queue, reserved = self.engine.queue, self.world.reserved().keys()
        queued = {uid for uid, entry in queue.entries.items() if entry.state}
        assert queued == self.world.pending() - reserved
        assert len(queued) == sum(queue.sizes().values())
        assert self.engine.cluster.nominated.keys() <= queued
        assert self.engine.cluster.assume_cache.by_pod.keys() <= reserved

    @invariant()
    def each_try_reserve_is_held_bound_or_rolled_back_once(self):
        held = {
            (plugin, uid, name): 1
            for plugin in self.among_enabled(self.hooks.reservers)
            for uid, name in self.world.held().items()
        }
        assert {key: n for key, n in self.hooks.taken.items() if n} == held

    @invariant()
    def no_device_has_two_claims(self):
        written = [record_of(each)[1] for each in self.world.all("ResourceClaim")]
        held = self.engine.cluster.assume_cache.by_pod.values()
        assumed = [e.record for each in held for e in each if e.kind.name == "ResourceClaim"]
        holders = {
            (d, c.key) for c in written + assumed if c.allocation for d in c.allocation.taken
        }
        assert len(holders) == len(dict(holders))

    @invariant()
    def stateful_plugins_count_the_pods_on_the_nodes(self):
        if FewPods in (cluster := self.engine.cluster).followers:
            counted = FewPods.of(Nodes(cluster, None)).on_node
            assert counted == Counter({n: len(cluster.pods_on(n)) for n in cluster.nodes.row_of})

    def teardown(self):
        """Nothing leaks."""
        self.patch.undo()
        for each in self.seen:
            event(each)
        if self.world is None:
            return
        check(cluster := self.engine.cluster)
        for item in list(self.world.objects.values()):
            self.world.delete(item)
        check(cluster)
        queue, reservations = self.engine.queue, self.engine.reservations
        assert not (queue.entries or self.world.held() or reservations.waiting)
        assert not (
            self.engine.gangs.by_gang or list(cluster.gangs) or cluster.devices.inventory.holders
        )
        assert not (cluster.pods or cluster.nominated or cluster.assume_cache)
        assert not (
            cluster.requested.resources() or cluster.pod_table.holders or cluster.carried.tallies
        )
        assert not any((*queue.sizes().values(), *self.hooks.taken.values()))
        assert min(queue.next_due(), reservations.next_due()) == float("inf")

    # At each turn, at each Bind, and at rest

    def step(self):
        effects = self.engine.step(self.world.now, self.decide) or ()
        for effect in effects:
            self.seen.add(type(effect).__name__)
            if isinstance(effect, Bind):
                self.check_permitted(effect)
        self.world.send(effects)

    def decide(self, taken):
        self.check_first_in_line(taken)
        self.hooks.new_attempt(taken.uid)
        decision = self.engine.decide(taken, concluding=True)
        placements = [decision] if decision.node else []
        if plan := decision.gang:
            self.seen.add(f"Gang: {plan.outcome.name.lower()}")
            placements = plan.placements if plan.outcome is Outcome.START else []
        objects = {
            (each["kind"], each["metadata"]["name"]): each
            for each in self.world.with_reservations()
        }
        for each in placements:  # so no node is overcommitted, and no rule is broken
            self.hooks.new_attempt(each.pod.uid)
            reference = Reference(list(objects.values()), self.world.pod(each.pod.name))
            assert reference.fits(reference.nodes[each.node])
            objects["Pod", each.pod.name] = on_node(self.world.pod(each.pod.name), each.node)
        if placements and (gang := taken.labels.get(COSCHEDULING_LABEL)):
            self.check_whole(gang, objects, [each.node for each in placements])
        return decision

    def check_whole(self, gang, objects, nodes):
        """A gang has its minimum once a member is placed, and new members share a domain."""
        members = [
            each
            for (kind, _), each in objects.items()
            if kind == "Pod" and each["metadata"]["labels"].get(COSCHEDULING_LABEL) == gang
            if "nodeName" in each["spec"] and "deletionTimestamp" not in each["metadata"]
            if each.get("status", {}).get("phase") != "Succeeded"
        ]
        group = objects["PodGroup", gang]
        assert len(members) >= group["spec"]["minMember"]
        if group["metadata"]["annotations"]:
            assert len({objects["Node", each]["metadata"]["labels"][ZONE] for each in nodes}) == 1

    def check_first_in_line(self, taken):
        def place(entry):
            nodes = Nodes(self.engine.cluster, entry.pod)
            sorts = map(self.hooks.sorts.get, self.among_enabled(self.hooks.sorts))
            return -entry.pod.priority, *(key(entry.pod, nodes) for key in sorts), entry.arrival

        entries, gangs, gang = self.engine.queue.entries, self.engine.cluster.gangs, taken.spec.gang
        if gang and gangs.placed(gang) and gangs.lacking(gang):
            return  # the rest of a gang that runs in part goes first
        if active := [entry for entry in entries.values() if entry.state is State.ACTIVE]:
            assert place(entries[taken.uid]) < min(map(place, active))

    def check_permitted(self, bind):
        for plugin in self.among_enabled(self.hooks.permits):
            assert self.hooks.allowed[plugin, bind.pod.uid]

    def check_sleepers(self):
        engine = self.engine
        evicting = {e.preemptor.uid for e, _ in self.world.unanswered if isinstance(e, Evict)}
        for uid, entry in engine.queue.entries.items():
            waiting = engine.cluster.with_nomination(entry.pod)
            members = engine.gangs.by_gang.get(waiting.spec.gang)
            if members and members.outcome in (Outcome.WAIT, Outcome.INCOMPLETE):
                held = waiting.nominated_node and entry.state is State.UNSCHEDULABLE
                assert not held or self.world.unanswered, f"room is held for {uid}"
            if entry.state is State.UNSCHEDULABLE and not (members and _may_sleep(members)):
                profile = engine.profile_for(waiting).only(_never, "postFilter")
                assert engine.decide(waiting, profile).node is None, f"{uid} fits"
            elif entry.state is State.GATED and uid not in evicting:
                gated = engine.gate(waiting, builtin=True) or engine.gate(waiting, builtin=False)
                assert gated, f"nothing gates {uid}"
            elif entry.state is State.RETRYING:
                assert entry.ready_at > self.world.now
            else:
                assert entry.state in (None, State.GATED, State.UNSCHEDULABLE)
            self.seen.add(entry.state.name.capitalize() if entry.state else "Reserved")

    def check_pods_at_permit(self):
        cluster, hooks = self.engine.cluster, self.hooks
        binding = {e.pod.uid for e, _ in self.world.unanswered if isinstance(e, Bind)}
        for uid in self.world.reserved().keys() - binding:
            self.seen.add("At permit")
            waiting = cluster.pods[uid]
            where = Node(Nodes(cluster, waiting), cluster.nodes.row_of[waiting.node_name], {})
            holding = [p for p in self.among_enabled(hooks.permits) if not hooks.allowed[p, uid]]
            start = self.engine.gang_cycle.starting.get(uid)
            with_gang = start and start.reservations.keys() & self.engine.reservations.waiting
            assert holding or with_gang, f"{uid} is allowed and not bound"
            for plugin in holding:
                assert self.world.now < hooks.limits[plugin, uid], f"{uid} waits past its limit"
                assert hooks.permits[plugin](waiting, where), f"{plugin} would allow {uid}"

    # Helpers

    def burst(self, g, items):
        """The scheduler comes to rest between some, or one's wake-up could stand in for another."""
        for item in items:
            yield item
            if g.chance(0.5):
                self.a_scheduler_comes_to_rest()

    def among_enabled(self, plugins):
        return [name for name in self.enabled if name in plugins]

    def note_bound(self, uid):
        for plugin in self.among_enabled(self.hooks.reservers):
            self.hooks.taken[plugin, uid, self.world.held()[uid]] -= 1

    def new_pod(self, g, rules):
        made = g.pod(next(self.names), rules=rules)
        made["spec"]["priority"] = g.randrange(self.priorities)
        made["metadata"]["annotations"] = annotations(g, self.world.now)
        if g.chance(0.25):  # so that nodes fill up
            made["spec"]["containers"][0]["resources"] = {"requests": {"cpu": g.choice("236")}}
        if self.storage and g.chance(0.6):
            mount_volumes(g, made)
        return made

    def claim_devices(self, g, made):
        """Now and then it shares another pod's claim, or names one that is yet to come."""
        name, namespace = made["metadata"]["name"], made["metadata"]["namespace"]
        others = [
            e for e in self.world.all("ResourceClaim") if e["metadata"]["namespace"] == namespace
        ]
        if others and g.chance(0.2):
            name = g.choice(others)["metadata"]["name"]
        elif g.chance(0.9):
            self.world.put(generate_devices.wanted(g, name, namespace, faulty=0))
        made["spec"]["resourceClaims"] = using(name)

    def terminating(self):
        return [each for each in self.world.all("Pod") if "deletionTimestamp" in each["metadata"]]


def _may_sleep(members):
    """A gang that pauses, is at permit or has unlike members need not start though it fits."""
    pods = [entry.pod for entry in members.entries.values()]
    unlike = any(each.resource_claims or not each.schedules_like(pods[0]) for each in pods)
    pausing = any(entry.state is State.RETRYING for entry in members.entries.values())
    return members.at_permit or (members.outcome and (unlike or pausing))


def _never(step):
    return False


TestScheduling = pytest.mark.slow(Scheduling.TestCase)


def test_check_notices_a_drifted_count():
    cluster = Driver(node("a"), pod("p", nodeName="a")).engine.cluster
    check(cluster)
    cluster.requested.add({"cpu": 1}, 0, 1)
    with pytest.raises(AssertionError, match="requested"):
        check(cluster)
