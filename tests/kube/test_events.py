"""The Event writer."""

import msgspec
import pytest

from scheduler.kube import events
from scheduler.kube.events import EventWriter
from scheduler.model import kinds
from tests.support.api_faults import Hold, applied_then, hang_up, refuse, throttle
from tests.support.api_server import ALWAYS
from tests.support.objects import pod
from tests.support.waiting import eventually, result_of

CREATE = ("create", "events")


def subject(name="p"):
    item = pod(name)
    item["metadata"]["uid"] = f"uid-{name}"
    return kinds.POD.read(msgspec.convert(item, kinds.POD.wire_type))


@pytest.fixture
def dropped():
    return []


@pytest.fixture
async def writer(client, spawn, dropped):
    spawn((running := EventWriter(client, lambda: dropped.append(1))).run())
    return running


async def fail(writer, note="no room", name="p"):
    writer.record(subject(name), "FailedScheduling", note)
    await result_of(writer.flush())


def counts(api):
    return [each.get("series", {}).get("count", 1) for each in api.items("events")]


async def test_an_event_names_its_pods_and_the_scheduler(api, writer):
    writer.record(subject("victim"), "Preempted", "Preempted by pod", related=subject("urgent"))
    await result_of(writer.flush())
    [event] = api.events(pod("victim"), "Preempted")
    assert (event["regarding"]["uid"], event["related"]["uid"]) == ("uid-victim", "uid-urgent")
    assert (event["type"], event["action"]) == ("Normal", "Preempting")
    assert (event["reportingController"], event["note"]) == ("tessera", "Preempted by pod")


async def test_a_long_name_and_note_are_cut_to_fit(api, writer):
    await fail(writer, "é" * 1000, name="n" * 253)
    [event] = api.items("events")
    assert event["note"] == "é" * 510 + " ..."


async def test_a_series_is_written_at_its_second_event_and_then_rarely(api, writer, monkeypatch):
    for _ in range(5):
        await fail(writer)
    assert (counts(api), len(api.log)) == ([2], 2)
    monkeypatch.setattr(events, "_SERIES_SECONDS", 0)
    await fail(writer)
    assert counts(api) == [6]


async def test_a_repeat_while_the_first_write_is_under_way_is_counted(api, writer):
    api.intercept(*CREATE, applied_then(slow := Hold()))
    writer.record(subject(), "FailedScheduling", "no room")
    await eventually(lambda: slow.requests)
    writer.record(subject(), "FailedScheduling", "no room")
    await eventually(lambda: len(api.log) > 1)
    slow.release()
    await result_of(writer.flush())
    assert counts(api) == [2]


async def test_another_note_or_a_forgotten_pod_starts_a_new_event(api, writer):
    await fail(writer, "no room")
    await fail(writer, "no node")
    writer.forget(subject().uid)
    await fail(writer, "no node")
    assert counts(api) == [1, 1, 1]


async def test_a_series_whose_event_has_expired_is_created_again(api, writer):
    await fail(writer)
    api.delete(*api.items("events"))
    await fail(writer)
    assert counts(api) == [2]


@pytest.mark.parametrize(
    "fault", [throttle(), refuse(503), applied_then(hang_up)], ids=["429", "503", "lost"]
)
async def test_a_passing_fault_neither_drops_nor_doubles_an_event(api, writer, dropped, fault):
    api.intercept(*CREATE, fault)
    await fail(writer)
    assert (counts(api), dropped) == ([1], [])


@pytest.mark.parametrize(("code", "tries"), [(403, 1), (404, 1), (503, 10)])
async def test_an_event_that_cannot_be_written_is_counted(api, writer, dropped, code, tries):
    api.intercept(*CREATE, refuse(code), times=ALWAYS)
    await fail(writer)
    assert (len(api.log), len(dropped)) == (tries, 1)


async def test_events_beyond_the_queues_limit_are_counted(api, writer, dropped, monkeypatch):
    monkeypatch.setattr(events, "MAX_WAITING", 2)
    for name in "abcde":
        writer.record(subject(name), "Scheduled", "assigned")
    await result_of(writer.flush())
    assert [each["regarding"]["name"] for each in api.items("events")] == ["a", "b"]
    assert len(dropped) == 3


async def test_successes_yield_to_binds_and_failures_do_not(api, writer):
    writer.must_yield = lambda: True
    writer.record(subject("bound"), "Scheduled", "assigned")
    writer.record(subject("pending"), "FailedScheduling", "no room")
    await eventually(lambda: api.items("events"))
    assert [each.body["reason"] for each in api.log] == ["FailedScheduling"]
    writer.must_yield = lambda: False
    await result_of(writer.flush())
    assert api.events(pod("bound"), "Scheduled")


async def test_the_more_successes_are_held_back_the_more_are_written(api, writer, monkeypatch):
    monkeypatch.setattr(events, "_MAX_YIELDING", 4)
    monkeypatch.setattr(events, "_WAITING_PER_WRITER", 2)
    api.intercept(*CREATE, slow := Hold(), times=ALWAYS)
    writer.must_yield = lambda: True
    for i in range(10):
        writer.record(subject(f"p{i}"), "Scheduled", "assigned")
    await eventually(lambda: len(slow.requests) == 3)
    slow.release()
    await eventually(lambda: len(api.items("events")) == 7)
    writer.must_yield = lambda: False
    await result_of(writer.flush())
    assert len(api.log) == len(api.items("events")) == 10
