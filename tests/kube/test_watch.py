"""A list and its watch, through every way in which they can break."""

import json

import pytest

from scheduler.kube import watch as watch_module
from scheduler.kube.watch import Watch
from scheduler.model import kinds
from tests.support.api_faults import Hold, after, hang_up, refuse, throttle
from tests.support.api_server import ALWAYS
from tests.support.objects import node, pod
from tests.support.waiting import eventually, more_requests


class Follower:
    """Keeps what a watch delivers."""

    def __init__(self, client, kind, **selectors):
        self.records, self.changes = {}, []
        self.watch = Watch(client, kind, self._on_change, **selectors)

    def _on_change(self, key, record):
        self.changes.append(key)
        if record is None:
            del self.records[key]
        else:
            self.records[key] = record

    async def shows(self, *names):
        await eventually(
            lambda: (
                not self.watch.problem
                and {each.name for each in self.records.values()} == set(names)
            )
        )


@pytest.fixture
def follow(client, spawn):
    def follow(kind=kinds.NODE, **selectors):
        follower = Follower(client, kind, **selectors)
        spawn(follower.watch.run())
        return follower

    return follow


@pytest.fixture
async def nodes(api, follow):
    api.create(node("a"), node("b"))
    await (follower := follow()).shows("a", "b")
    return follower


def watched_from(api):
    return [each.query["resourceVersion"] for each in api.requests("watch", "nodes")]


async def test_changes_follow_the_list(api, nodes):
    api.create(node("c"))
    api.patch(node("a"), {"metadata": {"labels": {"disk": "ssd"}}})
    api.delete(node("b"))
    await nodes.shows("a", "c")
    assert nodes.changes == ["a", "b", "c", "a", "b"]
    assert nodes.records["a"].labels["disk"] == "ssd"


async def test_a_change_between_the_list_and_the_watch_is_not_missed(api, follow):
    api.intercept("watch", "nodes", after(lambda: api.create(node("late"))))
    await follow().shows("late")


async def test_a_watch_that_ends_is_resumed_from_its_last_version(api, nodes):
    last = api.create(node("c"))["metadata"]["resourceVersion"]
    api.intercept("watch", "nodes", after(lambda: api.delete(node("a"))))
    api.end_watches("nodes")
    await nodes.shows("b", "c")
    assert watched_from(api)[1:] == [last]
    assert nodes.changes == ["a", "b", "c", "a"]


async def test_a_bookmark_keeps_a_quiet_watch_from_expiring(api, nodes):
    api.compact()
    api.bookmark("nodes")
    api.end_watches("nodes")
    bookmarked = str(api.storage.version)
    api.create(node("c"))
    await nodes.shows("a", "b", "c")
    assert watched_from(api)[1:] == [bookmarked]
    assert nodes.changes == ["a", "b", "c"]
    assert api.requests("watch", "nodes")[0].query["allowWatchBookmarks"] == "true"


async def test_an_expired_version_is_listed_again_and_shows_what_was_deleted(api, nodes, caplog):
    api.end_watches("nodes")
    api.delete(node("a"))
    api.create(node("c"))
    api.compact()
    await nodes.shows("b", "c")
    assert len(api.requests("list", "nodes")) == 2
    assert caplog.messages == []


async def test_a_server_restored_from_a_backup_is_listed_again(api, nodes):
    behind = refuse(504, "Timeout: Too large resource version: 3, current: 2")
    api.intercept("watch", "nodes", behind, times=ALWAYS)
    api.end_watches("nodes")
    api.delete(node("a"))
    await eventually(lambda: set(nodes.records) == {"b"})


@pytest.mark.parametrize("fault", [hang_up, refuse(503), throttle()], ids=["lost", "503", "429"])
async def test_a_broken_watch_is_a_problem_until_it_has_caught_up(api, nodes, fault):
    outage = api.intercept("watch", "nodes", fault, times=ALWAYS)
    api.intercept("list", "nodes", listing := Hold())
    api.cut_watches("nodes")
    api.delete(node("a"))
    await more_requests(api, "watch", "nodes")
    assert nodes.watch.problem.startswith("cannot watch nodes")
    assert listing.requests == []
    outage.end()
    await eventually(lambda: listing.requests)
    assert nodes.watch.problem
    listing.release()
    await eventually(lambda: not nodes.watch.problem)
    assert set(nodes.records) == {"b"}


async def test_a_damaged_line_loses_no_change(api, nodes):
    api.send("nodes", b'{"type": "DELE\n')
    api.delete(node("a"))
    await nodes.shows("b")


async def test_a_silent_watch_is_dropped(api, follow, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(watch_module, "WATCH_SECONDS", (0, 0))
        patch.setattr(watch_module, "WATCH_GRACE_SECONDS", 0.1)
        nodes = follow()
        await eventually(lambda: api.requests("watch", "nodes"))
    api.pause_watches("nodes")
    api.create(node("unannounced"))
    await nodes.shows("unannounced")


async def test_a_line_may_be_long_and_arrive_in_pieces(api, nodes):
    big = node("big", {"padding": "x" * 2**21})
    line = json.dumps({"type": "ADDED", "object": big}).encode() + b"\n"
    for start in range(0, len(line), 100_000):
        api.send("nodes", line[start : start + 100_000])
    await nodes.shows("a", "b", "big")


async def test_an_unreadable_object_keeps_its_last_record_until_it_is_deleted(api, nodes, caplog):
    before = nodes.records["a"]
    api.patch(node("a"), {"spec": {"taints": "many"}})
    api.create(node("c"))
    await nodes.shows("a", "b", "c")
    assert nodes.records["a"] is before
    assert "cannot read Node a" in caplog.text
    api.delete(node("a"))
    await nodes.shows("b", "c")


async def test_a_pod_that_leaves_the_selection_is_gone(api, follow):
    api.create(pod("running"), pod("finishing"), pod("done") | {"status": {"phase": "Failed"}})
    pods = follow(kinds.POD, field_selector="status.phase!=Failed")
    await pods.shows("running", "finishing")
    api.patch(pod("finishing"), {"status": {"phase": "Failed"}})
    await pods.shows("running")


async def test_list_again_shows_what_a_lagging_watch_has_not(api, nodes):
    api.pause_watches("nodes")
    api.delete(node("a"))
    nodes.watch.list_again()
    await eventually(lambda: not nodes.watch.problem)
    assert set(nodes.records) == {"b"}


async def test_a_missing_permission_is_named_once(api, follow, caplog):
    api.forbidden.add(("list", "nodes"))
    nodes = follow()
    await more_requests(api, "list", "nodes")
    assert caplog.messages == [nodes.watch.problem] == ["missing permission: list nodes"]
    api.forbidden.clear()
    await nodes.shows()
