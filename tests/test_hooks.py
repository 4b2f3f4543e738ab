"""The extension points other than filter and score, on the engine."""

import asyncio
import pickle
import re

import pytest

import scheduler
from scheduler import (
    Change,
    InputError,
    Stateful,
    Wait,
    explain,
    node_filter,
    permit,
    post_bind,
    post_filter,
    pre_bind,
    pre_enqueue,
    pre_filter,
    queue_sort,
    try_reserve,
)
from scheduler.engine.effects import Bind, Evict, Report
from scheduler.engine.events import BindFailed, LeadershipEnded
from scheduler.engine.reservations import Refusal
from scheduler.extender.engine import for_extender
from scheduler.lab import compare
from scheduler.loader.configuration import load_config
from scheduler.telemetry.metrics import Metrics
from scheduler.testing import make_node, make_pod, run_plugin
from tests.support.asking import ask, running, saved, workload
from tests.support.driver import Driver
from tests.support.objects import configuration, node, pod
from tests.support.work import lines_run

START = 2e9


@queue_sort
def small_first(pod):
    return pod.requests["cpu"]


def messages(effects):
    return {each.pod.name: each.message for each in effects if isinstance(each, Report)}


def plugin_file(folder, text):
    names = ", ".join(name for name in scheduler.__all__ if name != "GpuCards")
    (path := folder / "mine.py").write_text(f"from scheduler import {names}\n{text}")
    return path


class TestQueueSort:
    PODS = (pod("big", cpu="3"), pod("small", cpu="1"), pod("urgent", cpu="4", priority=1))

    def test_lower_goes_first_within_a_priority_and_equals_by_arrival(self):
        driver = Driver(node("n", cpu="9"), *self.PODS, pod("also", cpu="1"), plugins=[small_first])
        assert list(driver.binds()) == ["urgent", "small", "also", "big"]

    def test_without_priority_sort_only_the_key_counts(self):
        sets = {"queueSort": {"disabled": [{"name": "PrioritySort"}]}}
        config = configuration({"plugins": sets})
        driver = Driver(node("n", cpu="9"), *self.PODS, config=config, plugins=[small_first])
        assert list(driver.binds()) == ["small", "big", "urgent"]

    def test_naming_it_in_the_configuration_does_not_put_it_before_priority(self):
        config = configuration({"plugins": {"queueSort": {"enabled": [{"name": "small_first"}]}}})
        driver = Driver(node("n", cpu="9"), *self.PODS, config=config, plugins=[small_first])
        assert list(driver.binds()) == ["urgent", "small", "big"]

    def test_freed_room_goes_to_the_first_by_key_and_not_to_the_longest_waiting(self):
        driver = Driver(node("n"), pod("holder", cpu="4", nodeName="n"), plugins=[small_first])
        for name, cpu in (("large", "4"), ("medium", "3"), ("larger", "3500m")):
            driver.put(pod(name, cpu=cpu))
            driver.run(20)
        driver.delete(pod("holder"))
        assert [(type(each), each.pod.name) for each in driver.run(20)] == [(Bind, "medium")]

    @pytest.mark.parametrize("changing", [False, True])
    def test_giving_out_freed_room_costs_the_same_however_many_wait(self, changing):
        team = queue_sort(name="team", group_by=lambda p: p.labels["team"])(lambda p, nodes: 0)

        def work(waiting):
            holder = pod("holder", cpu="4", nodeName="n")
            pods = [pod(f"p{i}", {"team": str(i % 2)}, cpu=f"{3000 - i}m") for i in range(waiting)]
            driver = Driver(node("n"), holder, *pods, plugins=[small_first, *[team][:changing]])
            driver.run()
            driver.delete(holder)
            assert list(driver.binds(20)) == [f"p{waiting - 1}"]
            driver.delete(pods[-1])
            return lines_run(lambda: driver.run(20))

        assert work(100) < work(10) + 10

    def test_a_changed_pod_takes_its_new_place(self):
        by_label = queue_sort(lambda pod: pod.labels["rank"])
        driver = Driver(node("n"), *(pod(n, {"rank": n}) for n in "abc"), plugins=[by_label])
        driver.engine.step(0)
        driver.put(pod("b", {"rank": "z"}))
        assert list(driver.binds()) == ["c", "b"]

    def test_a_pod_that_changes_while_it_is_reserved_takes_its_new_place(self):
        by_label = queue_sort(lambda pod: pod.labels["rank"])
        driver = Driver(node("n"), pod("a", {"rank": "a"}), plugins=[by_label])
        driver.run()
        driver.put(pod("a", {"rank": "z"}), pod("b", {"rank": "b"}))
        driver.engine.handle(BindFailed(driver.now, "a", "refused"))
        assert list(driver.binds(2)) == ["b", "a"]

    def test_a_key_of_another_type_sorts_and_one_that_fails_goes_last(self):
        keys = {"failing": None, "text": "a", "pair": (1, "b"), "nan": float("nan"), "number": 1}
        metrics, mixed = Metrics(), queue_sort(name="mixed")(lambda pod: keys[pod.name])
        driver = Driver(node("n"), *map(pod, keys), plugins=[mixed], observer=metrics)
        assert list(driver.binds()) == ["number", "pair", "text", "failing", "nan"]
        labels = {"plugin": "mixed", "extension_point": "QueueSort"}
        assert metrics.registry.get_sample_value("tessera_plugin_errors_total", labels) == 2

    def test_a_changing_key_is_asked_for_once_a_group_and_decision(self):
        calls = []

        @queue_sort(group_by=lambda pod: pod.namespace)
        def fewest(pod, nodes):
            calls.append(pod.name)
            return nodes.matching({}).sum()

        pods = [pod(f"{team}{i}", cpu="1m", namespace=team) for team in "ab" for i in range(50)]
        driver = Driver(node("n", memory="1Ti"), *pods, plugins=[fewest])
        assert list(driver.binds()) == [f"{team}{i}" for i in range(50) for team in "ab"]
        assert len(calls) <= 2 * len(pods)

    def test_profiles_must_agree(self):
        off = {"queueSort": {"disabled": [{"name": "small_first"}]}}
        config = configuration({"schedulerName": "a"}, {"schedulerName": "b", "plugins": off})
        with pytest.raises(InputError, match=r"profiles\[1\].plugins.queueSort: .* one queue"):
            load_config(config, [small_first])


class TestPreEnqueue:
    @staticmethod
    @pre_enqueue
    def one_at_a_time(pod, nodes):
        return "another is running" if nodes.requested["pods"].sum() else None

    def test_a_gated_pod_is_told_once_and_goes_when_a_change_opens_the_gate(self):
        driver = Driver(node("n"), pod("a"), pod("b"), plugins=[self.one_at_a_time])
        _, report = driver.run()
        assert (report.reason, report.message) == (
            "SchedulingGated",
            'running PreEnqueue plugin "one_at_a_time": another is running',
        )
        driver.put(node("other"))
        assert (driver.run(), driver.engine.queue.sizes()["gated"]) == ([], 1)
        driver.delete(pod("a"))
        [bind] = driver.run()
        assert (bind.pod.name, bind.attempts) == ("b", 1)

    def test_explain_says_so(self):
        objects = [make_node("n"), make_pod(on="n")]
        found = explain(objects, make_pod(), plugins=[self.one_at_a_time])
        assert (found.node, found.reason, found.rejected) == (None, "SchedulingGated", {})
        assert "another is running" in run_plugin(self.one_at_a_time, make_pod(), objects).message


def after_a_minute(pod, nodes):
    return Wait("too early", until=START + 60) if nodes.now < START + 60 else None


@pytest.mark.parametrize(
    "plugin",
    [
        pre_enqueue(after_a_minute, retry_on=Change.NOTHING),
        pre_filter(after_a_minute),
        node_filter(after_a_minute, per_node=True, local=True),
    ],
    ids=lambda hook: hook.point,
)
def test_a_hook_can_ask_to_be_retried_at_a_time(plugin):
    driver = Driver(node("n"), pod("p"), plugins=[plugin], start=START)
    assert "too early" in messages(driver.run(0))["p"]
    assert (driver.engine.next_due(), driver.run(59.9)) == (60, [])
    assert driver.binds(0.1) == {"p": "n"}


def test_the_earliest_of_the_nodes_times_counts_and_a_past_one_does_not_spin():
    def asking(seconds):
        plugin = node_filter(lambda pod, n: Wait("no", seconds=seconds[n.name]), per_node=True)
        driver = Driver(*map(node, seconds), pod("p"), plugins=[plugin])
        driver.run(0)
        return driver.engine.next_due()

    assert asking({"a": 50, "b": 20, "c": 70}) == 20
    assert asking({"a": -5}) >= 1


def test_a_wait_needs_one_finite_time_and_survives_pickling():
    for times in ({}, {"seconds": 1, "until": 2}, {"seconds": float("inf")}):
        with pytest.raises(ValueError, match="either seconds= or until="):
            Wait("why", **times)
    assert pickle.loads(pickle.dumps(Wait("why", seconds=3))).seconds == 3


def test_a_pre_filter_can_name_the_nodes_to_try():
    named = pre_filter(name="named")(lambda pod, nodes: nodes.names[nodes.label("ok") == "yes"])
    found = explain([node("a"), node("b", {"ok": "yes"})], pod("p"), plugins=[named])
    assert found.rejected == {"a": ["node(s) didn't satisfy plugin(s) [named]"]}


class TestPostFilter:
    FULL = (
        node("a"),
        node("b"),
        *(pod(f"{n}{i}", cpu="1", nodeName=n) for n in "ab" for i in "0123"),
    )

    def offering(self, *names):
        @post_filter
        def offer(pod, nodes):
            by_name = {each.name: each for pods in nodes.pods for each in pods}
            return [by_name[name] for name in names]

        return offer

    def test_only_the_pods_needed_go_from_the_node_whose_last_victim_is_offered_first(self):
        offer = self.offering("a0", "b3", "b1", "a1", "b0", "a2")
        found = explain(self.FULL, pod("p", cpu="2"), plugins=[offer])
        assert (found.nominated_node, found.victims) == ("b", ["default/b1", "default/b3"])

    def test_nothing_goes_if_the_offer_would_not_make_room(self):
        found = explain(self.FULL, pod("p", cpu="2"), plugins=[self.offering("a0", "b0")])
        assert found.victims == []
        assert "offer: evicting the pods that it offers would not make room" in found.message

    def test_it_comes_before_default_preemption_which_follows_an_empty_offer(self):
        urgent = pod("p", cpu="1", priority=9)
        assert explain(self.FULL, urgent, plugins=[self.offering("b2")]).victims == ["default/b2"]
        assert len(explain(self.FULL, urgent, plugins=[self.offering()]).victims) == 1

    def test_a_pod_that_never_preempts_is_not_asked_about(self):
        polite = pod("p", cpu="1", preemptionPolicy="Never")
        assert explain(self.FULL, polite, plugins=[self.offering("a0")]).victims == []

    def test_no_more_victims_are_chosen_while_the_first_are_ending(self):
        anyone = post_filter(lambda pod, nodes: [p for pods in nodes.pods for p in pods])
        driver = Driver(*self.FULL, pod("p", cpu="2"), plugins=[anyone], answered=True)
        assert [type(each) for each in driver.run()].count(Evict) == 1
        assert len(driver.engine.cluster.pods) == 7

    def test_pods_that_evict_each_other_do_not_keep_a_simulation_going(self, tmp_path):
        text = "anyone = post_filter(lambda pod, nodes: nodes.pods[0], name='anyone')"
        objects = [node("n"), workload("web", 2, cpu="3")]
        result = ask(objects, "simulate", "--plugin", str(plugin_file(tmp_path, text)), code=0)
        assert "keep preempting each other" in result["warnings"][0]


class TestReserveAndPermit:
    @pytest.fixture
    def log(self):
        return []

    def reserving(self, name, log, refusal=None):
        def take(pod, node):
            log.append(f"{name} takes {pod.name}")
            return refusal

        return try_reserve(take, name=name, roll_back=lambda p, n: log.append(f"{name} returns"))

    def test_a_refusal_rolls_back_the_earlier_plugins_in_reverse_and_frees_the_room(self, log):
        plugins = [
            self.reserving(name, log, "none left" if name == "c" else None) for name in "abcd"
        ]
        driver = Driver(node("n"), pod("p"), plugins=plugins)
        [report] = driver.run()
        assert log == ["a takes p", "b takes p", "c takes p", "b returns", "a returns"]
        assert (report.reason, driver.engine.cluster.pods) == ("Unschedulable", {})
        assert (driver.run(0.5), len(driver.run(1))) == ([], 1)

    @pytest.mark.parametrize(
        ("end", "returned"),
        [
            (lambda d: d.put(pod("p", nodeName="n")), 0),
            (lambda d: d.engine.handle(LeadershipEnded(1, frozenset("p"))), 0),
            (lambda d: d.engine.handle(LeadershipEnded(1)), 1),
            (lambda d: d.put(pod("p", nodeName="elsewhere")), 1),
            (lambda d: d.delete(pod("p")), 1),
            (lambda d: d.engine.handle(BindFailed(1, "p", "no")), 1),
        ],
    )
    def test_it_is_rolled_back_once_unless_the_pod_may_be_bound_there(self, log, end, returned):
        driver = Driver(node("n"), pod("p"), plugins=[self.reserving("a", log)])
        driver.run()
        end(driver)
        driver.delete(pod("p"))
        assert log.count("a returns") == returned

    @pytest.mark.parametrize(
        ("then", "calls"),
        [
            (lambda d: d.put(pod("p", nodeName="n")), []),
            (lambda d: d.put(pod("p", nodeName="elsewhere")), ["a returns"]),
            (lambda d: d.run(), ["a returns", "a takes p"]),
        ],
    )
    def test_a_bind_in_doubt_is_rolled_back_once_it_is_known_to_have_failed(self, log, then, calls):
        driver = Driver(node("n"), pod("p"), plugins=[self.reserving("a", log)])
        driver.run()
        driver.engine.handle(LeadershipEnded(1, frozenset("p")))
        driver.engine.handle(LeadershipEnded(2))
        then(driver)
        assert log == ["a takes p", *calls]

    @staticmethod
    def gang_of(size, calls=None):
        @permit
        def gang(pod, node):
            (calls if calls is not None else []).append(pod.name)
            return None if node.requested["pods"] >= size else Wait("too few", seconds=30)

        return gang

    def test_waiting_pods_hold_their_room_and_are_bound_once_allowed(self):
        driver = Driver(node("n"), pod("a"), pod("b"), plugins=[self.gang_of(3)])
        assert (driver.run(), len(driver.engine.cluster.pods)) == ([], 2)
        driver.put(pod("c"))
        assert sorted(driver.binds()) == ["a", "b", "c"]

    def test_the_limit_counts_from_the_first_wait(self, log):
        plugins = [self.reserving("a", log), self.gang_of(3)]
        driver = Driver(node("n"), pod("p"), plugins=plugins)
        driver.run(0)
        driver.put(node("n", {"changed": "yes"}))
        assert (driver.run(29), driver.engine.next_due()) == ([], 30)
        assert messages(driver.run(1)) == {
            "p": 'running Permit plugin "gang": timed out after 30 s: too few'
        }
        assert (log, driver.engine.cluster.pods) == (["a takes p", "a returns"], {})

    def test_a_large_gang_costs_a_few_calls_a_pod(self):
        calls, pods = [], [pod(f"p{i}", cpu="1m", memory="1") for i in range(300)]
        driver = Driver(node("n", pods="300"), *pods, plugins=[self.gang_of(300, calls)])
        assert len(driver.binds()) == 300
        assert len(calls) < 4 * 300

    def test_a_waiting_victim_is_turned_back_and_not_deleted(self):
        waits = permit(lambda pod, node: None if pod.priority else Wait("later", seconds=30))
        driver = Driver(node("n"), pod("low", cpu="3"), plugins=[waits])
        driver.run()
        driver.put(pod("high", cpu="3", priority=9))
        effects = driver.run()
        assert [(type(each), each.pod.name) for each in effects] == [
            *((Report, "high"), (Report, "low"), (Bind, "high"))
        ]

    def test_a_waiting_pod_whose_node_goes_is_turned_back(self):
        driver = Driver(node("n"), pod("p"), plugins=[self.gang_of(2)])
        driver.run()
        driver.delete(node("n"))
        assert messages(driver.run()) == {"p": 'node "n" not found'}


class TestStages:
    def test_a_caller_chooses_the_node(self):
        class Stamp(Stateful):
            def annotate(self, pod, node):
                return {"on": node.name}

        engine = Driver(node("a", cpu="64"), node("b"), pod("p", cpu="2"), plugins=[Stamp]).engine
        decision = engine.decide(engine.next_pod(0))
        assert (decision.node, engine.cluster.pods) == ("a", {})
        decision.choose("b")
        [bind] = engine.conclude(decision, 0)
        assert (bind.node, bind.annotations) == ("b", {"on": "b"})

    def test_a_caller_assumes_several_pods_or_none(self):
        engine = Driver(node("n"), pod("a", cpu="3"), pod("b", cpu="3")).engine
        assert engine.assume(engine.decide(engine.take("a", 0)), 0) is None
        assert engine.decide(engine.take("b", 0)).node is None
        engine.roll_back("a", Refusal("Unschedulable", "b does not fit"), 0)
        assert engine.decide(engine.pending("b")).node == "n"


class TestInSimulation:
    def lab(self, tmp_path, plugin, *objects, **options):
        manifests = [saved(tmp_path, *(objects or (node("n"), pod("p"))))]
        return compare(
            {"it": plugin}, manifests=manifests, seeds=1, jobs=1, progress=False, **options
        )

    def test_a_pre_bind_that_fails_once_is_tried_again_and_post_bind_follows(self):
        log = []

        @pre_bind
        async def flaky(pod, node):
            await asyncio.sleep(0)
            log.append(f"pre at {node.now - START:g}")
            return "not yet" if len(log) == 1 else None

        after = post_bind(lambda pod, node: log.append(f"post on {node.name}"))
        driver = Driver(node("n"), pod("p"), plugins=[flaky, after], answered=True, start=START)
        report, _ = driver.simulation.settle()
        assert report.message == 'running PreBind plugin "flaky": not yet'
        assert log == ["pre at 0", "pre at 1", "post on n"]

    def test_a_pre_bind_that_never_ends_is_cut_off(self):
        @pre_bind(timeout=0.01)
        async def stuck(pod, node):
            await asyncio.Event().wait()

        driver = Driver(node("n"), pod("p"), plugins=[stuck], answered=True)
        assert "TimeoutError: no result after 0.01 s" in messages(driver.run())["p"]

    @pytest.mark.parametrize(
        "hook", [queue_sort, pre_enqueue, pre_filter, try_reserve, permit, pre_bind, post_bind]
    )
    def test_a_hook_that_raises_ends_the_lab_with_its_line(self, tmp_path, hook):
        path = plugin_file(tmp_path, f"@{hook.__name__}\ndef broken(pod, nodes):\n    1 / 0\n")
        with pytest.raises(InputError, match=r"broken.*mine.py:4: ZeroDivisionError"):
            self.lab(tmp_path, path)

    @pytest.mark.parametrize("hook", [pre_enqueue, pre_filter, try_reserve, permit, pre_bind])
    def test_true_is_no_answer(self, tmp_path, hook):
        with pytest.raises(InputError, match="must return None"):
            self.lab(tmp_path, hook(lambda pod, node: True))

    @pytest.mark.parametrize("hook", [try_reserve, pre_bind])
    def test_a_wait_is_refused_where_its_time_would_be_ignored(self, tmp_path, hook):
        with pytest.raises(InputError, match="cannot wait here"):
            self.lab(tmp_path, hook(lambda pod, node: Wait("later", seconds=9)))

    def test_a_fill_says_that_it_has_no_queue(self, tmp_path, caplog):
        self.lab(tmp_path, small_first, arrive=10)
        assert "a queue sort has no say" in caplog.text

    def test_a_replay_serves_a_wait_at_its_time(self, tmp_path):
        @pre_enqueue
        def later(pod, nodes):
            return Wait("no", until=pod.created + 70) if nodes.now < pod.created + 70 else None

        result = self.lab(tmp_path, later, arrive=20, protocol="replay")
        waits = result.to_dict()["policies"]["it"]["wait_seconds"]["mean"]
        assert waits == pytest.approx(70, abs=0.01)

    def test_an_answer_is_for_now_and_says_so(self, tmp_path):
        text = "later = pre_enqueue(lambda pod, nodes: Wait('no', seconds=9), name='later')"
        plugin = str(plugin_file(tmp_path, text))
        answer = ask([node("n"), pod("p")], "simulate", "--plugin", plugin, code=1)
        assert "wait for a later time" in answer["warnings"][0]

    def test_a_what_if_rolls_back_and_calls_nothing_that_acts(self, tmp_path):
        log = tmp_path / "log"
        text = f"""
def note(text):
    with open({str(log)!r}, "a") as file:
        file.write(text)

class Mine(Stateful):
    def try_reserve(self, pod, node): note("T")
    def roll_back(self, pod, node): note("R")
    def pre_bind(self, pod, node): note("B")
    def post_bind(self, pod, node): note("P")
"""
        objects = [node("a"), node("b"), running("web", "a")]
        answer = ask(objects, "drain-check", "a", "--plugin", str(plugin_file(tmp_path, text)))
        assert log.read_text() == "TR" * 2
        assert "The pre_bind of Mine is not called, and assumed to succeed." in answer["warnings"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class A(Stateful):\n def less(self, a, b): ...", "less; did you mean queue_sort?"),
        (
            "class A(Stateful):\n def Unreserve(self, p, n): ...",
            "did you mean release, or roll_back?",
        ),
        ("class A(Stateful):\n def PreBind(self, p, n): ...", "PreBind; did you mean pre_bind?"),
        ("class A(Stateful):\n def postfilter(self, p, n): ...", "did you mean post_filter?"),
        ("class A(Stateful):\n def premit(self, p, n): ...", "premit; did you mean permit?"),
        ("class A(Stateful):\n def choose(self, p, n): ...", "plugin A has no hook"),
        ("class A(Stateful):\n def permit(self, p): ...", "A: permit must take (pod, node, *, p"),
        ("class A(Stateful):\n async def permit(self, p, n): ...", "only pre_bind and post_bind"),
        ("@queue_sort\ndef less(a, b): ...", "takes (pod) or (pod, nodes), and returns a key"),
        ("def less(a, b): ...", "nothing calls less; did you mean @queue_sort?"),
        ("def scor(pod, nodes): ...", "did you mean @scorer?"),
        ("@scorer\ndef s(p, n): ...\ndef permit(p, n): ...", "did you mean @permit?"),
        ("from scheduler import unreserve", "use @try_reserve(roll_back=...)"),
        ("class A(Stateful):\n @staticmethod\n def less(a, b): ...", "did you mean queue_sort?"),
        ("class M:\n def premit(self, p, n): ...\nclass A(M, Stateful): ...", "you mean permit?"),
        ("class A(Stateful):\n async def reserve(self, p, n): ...", "reserve: only pre_bind and"),
        ("@post_bind\ndef tell(p, n): yield", "tell must return, not yield"),
        ("x = 1", "no function is marked"),
    ],
)
def test_what_nothing_would_call_is_refused_with_the_right_name(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(plugins=[plugin_file(tmp_path, text)])


def test_a_helper_with_a_name_like_a_hook_is_no_mistake(tmp_path):
    text = """
def less(a, b): return a < b

class Shared(Stateful):
    def bind(self): return 1

class A(Stateful):
    def permitted(self, pod): return less(0, 1)
    def score(self, pod, nodes): return self.permitted(pod) * Shared.of(nodes).bind()
"""
    assert run_plugin(plugin_file(tmp_path, text), make_pod(), [make_node("a")]).node == "a"


@pytest.mark.parametrize(
    "caller",
    [
        "    def score(self, pod, nodes): return self.permit(pod, None)",
        "    def score(self, pod, nodes): return [self.permit(p, 0) for p in [pod]][0]",
        "    def score(self, pod, nodes): return type(self).permit(self, pod, None)",
        "    def score(self, pod, nodes): return A.permit(self, pod, None)",
        "    def reserve(self, pod, node): ...\n"
        "@scorer\ndef score(pod, nodes): return A.of(nodes).permit(pod, None)",
    ],
)
def test_an_older_plugins_helper_with_a_hooks_very_name_stays_a_helper(tmp_path, caller):
    text = f"class A(Stateful):\n    def permit(self, pod, node): return True\n{caller}"
    with pytest.warns(UserWarning, match="permit is taken for a helper of score"):
        driver = Driver(node("n"), pod("p"), plugins=[plugin_file(tmp_path, text)])
    assert driver.binds() == {"p": "n"}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("class A(Stateful):\n def reserve(self, p, n): return 'full'", "try_reserve can"),
        ("class A:\n def permit(self, p, n): ...\ns = scorer(lambda p, n: 0)", "extends Stateful"),
    ],
)
def test_what_may_be_a_mistake_but_does_no_harm_is_a_warning(tmp_path, text, warning):
    with pytest.warns(UserWarning, match=warning):
        assert Driver(node("n"), pod("p"), plugins=[plugin_file(tmp_path, text)]).binds()


def test_a_pre_filter_that_returns_one_name_is_told_to_return_a_list():
    [report] = Driver(node("n"), pod("p"), plugins=[pre_filter(lambda pod, nodes: "n")]).run()
    assert "return ['n']" in report.message


def test_a_hook_stays_one_if_a_helper_calls_its_namesake_on_something_else(tmp_path):
    text = """
class A(Stateful):
    def permit(self, pod, node): return "closed"
    def ask(self, office): return office.permit()
"""
    [report] = Driver(node("n"), pod("p"), plugins=[plugin_file(tmp_path, text)]).run()
    assert report.message.endswith("closed")


def test_the_extender_refuses_a_hook_that_its_caller_cannot_reach():
    with pytest.raises(InputError, match=r"small_first: .* never call an extender's queue_sort"):
        for_extender(load_config(plugins=[small_first]))
