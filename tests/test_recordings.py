"""Recordings: what is written, what is read back, and how the lab replays it."""

import pytest

from scheduler.errors import InputError
from scheduler.lab import compare
from scheduler.loader.recording import recording_to
from scheduler.model.release import Release
from tests.support.generate import make
from tests.support.objects import claim, local_volume, mounting, node, pod, waiting_class
from tests.support.watching import bound_to, gpu_claim, gpus, seen, selecting, taken_by, using

GONE = "gone"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recording.jsonl"


def record(path, start, *changes, annotations=()):
    """100 seconds. A change is a time and an object, and then GONE if it is deleted."""
    with recording_to(path, annotations) as writer:
        writer.begin(Release(1, 34))
        for kind, key, _, text in map(seen, start):
            writer.note_change(None, kind, key, text)
        writer.note_time(0, started=1e9)
        for time, item, *deleted in changes:
            kind, key, _, text = seen(item)
            writer.note_change(time, kind, key, None if deleted else text)
        writer.note_time(100)


def replayed(path, policy="default"):
    """Each pod's node, and when it started and ended there."""
    rows = compare([policy], recording=path, seeds=1, jobs=1).pods()
    return [(row["name"], row["node"], row["start"], row["end"]) for row in rows]


def owned(name, **spec):
    item = pod(name, **spec)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r"}
    item["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return item


def one_life(path):
    changes = (10, pod("p")), (11, pod("p", nodeName="a")), (40, pod("p"), GONE)
    record(path, [node("a")], *changes)
    return replayed(path)


def test_pods_come_and_go_when_they_did(path):
    assert one_life(path) == [("p", "a", 10, pytest.approx(40, abs=0.01))]


def test_the_policy_chooses_the_node_and_not_the_recording(path):
    start = [node("a"), node("b"), pod("old", cpu="2", nodeName="a")]
    record(path, start, (10, pod("p")), (11, pod("p", nodeName="b")))
    assert ("p", "a") in [row[:2] for row in replayed(path, "most-allocated")]


def test_a_pod_waits_for_the_node_that_comes_later(path):
    record(path, [node("a")], (10, pod("p", cpu="6")), (30, node("b", cpu="8")))
    assert [row[:3] for row in replayed(path)] == [("p", "b", 30)]


def test_the_pods_of_a_deleted_node_move(path):
    record(path, [node("a")], (10, owned("p")), (20, node("b")), (30, node("a"), GONE))
    assert [row[1:3] for row in replayed(path)] == [("a", 10), ("b", 30)]


def test_a_pod_that_was_created_on_a_node_stays_there(path):
    start = [node("a"), node("b"), pod("old", cpu="2", nodeName="a")]
    record(path, start, (10, pod("p", nodeName="a")))
    assert ("p", "a") in [row[:2] for row in replayed(path)]


def test_a_pod_that_was_created_on_a_cordoned_node_runs_there(path):
    taints = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    record(path, [node("a", unschedulable=True, taints=taints)], (10, pod("p", nodeName="a")))
    assert replayed(path) == [("p", "a", 10, None)]


@pytest.mark.parametrize("victim", "ab")
def test_the_allocation_is_the_recorded_one_whichever_pod_is_preempted(path, victim):
    old = {on: pod(f"on-{on}", cpu="3", nodeName=on) for on in "ab"}
    changes = (10, pod("urgent", cpu="3", priority=9)), (11, old[victim], GONE)
    record(path, [node("a"), node("b"), *old.values()], *changes)
    running = {name for name, on, _, end in replayed(path) if on and end is None}
    assert running == {"urgent", "on-a", "on-b"} - {f"on-{victim}"}


def test_a_fills_upper_bound_does_not_apply(path):
    one_life(path)
    results = compare(["default"], recording=path, seeds=1, jobs=1).to_dict()
    assert (results["protocol"]["name"], results["bound"]) == ("replay", None)


def test_a_wait_ends_with_the_recording(path):
    record(path, [node("a")], (90, pod("p", cpu="6")))
    [row] = compare(["default"], recording=path, seeds=1, jobs=1).pods()
    assert row["wait"] == pytest.approx(10, abs=0.01)


def test_a_pod_that_leaves_frees_its_devices(path):
    start = [node("a"), *gpus("a"), gpu_claim("c"), gpu_claim("d")]
    changes = (10, pod("p", **using("c"))), (20, pod("q", **using("d"))), (30, pod("p"), GONE)
    record(path, start, *changes)
    assert [row[2] for row in replayed(path)] == [10, pytest.approx(30, abs=0.01)]


@pytest.mark.parametrize("provisioner", ["local.example.com", "kubernetes.io/no-provisioner"])
def test_a_volume_is_where_the_policy_put_its_first_pod(path, provisioner):
    start = [node("a"), node("b"), pod("old", cpu="2", nodeName="a")]
    start += [waiting_class("disks", provisioner), claim("data", "disks")]
    made = provisioner.startswith("local")
    start += [] if made else [local_volume(f"on-{each}", "disks", each) for each in "ab"]
    first, second = (pod(name, volumes=mounting("data")) for name in "pq")
    theirs = *[(11, selecting("b"))] * made, (12, taken_by("data", "b")), (12, bound_to("b"))
    record(path, start, (10, first), *theirs, (20, first, GONE), (30, second))
    assert {row[1] for row in replayed(path, "most-allocated")} == {"a"}


def test_an_empty_file_that_others_could_read_becomes_private(path):
    path.touch(0o644)
    record(path, [node("a")])
    assert path.stat().st_mode & 0o777 == 0o600


def test_private_fields_and_heartbeats_are_left_out(path):
    item = pod("p")
    item["metadata"]["annotations"] = {"example.com/token": "private", "mine/cost": "7"}
    item["spec"]["containers"][0] |= {"env": [{"name": "A", "value": "private"}]}
    beating = node("a")
    beating["metadata"]["resourceVersion"] = "2"
    record(path, [node("a")], (5, beating), (10, item), annotations=("mine/",))
    text = path.read_text()
    assert "private" not in text and "mine/cost" in text
    assert text.count('"key":"a"') == 1
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_recording_is_not_overwritten(path):
    one_life(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="exists"):
        record(path, [make("v1", "Namespace", "other")])
    assert path.read_bytes() == before


def test_one_that_a_kill_cut_short_is_read_with_a_warning(path, caplog):
    whole = one_life(path)
    path.write_bytes(path.read_bytes()[:-5])
    assert replayed(path) == whole
    assert caplog.text.count("the last line is cut short") == 1


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
)
def test_it_can_be_saved_again_by_an_editor(path, caplog, saved):
    whole = one_life(path)
    path.write_bytes(saved(path.read_text()))
    assert replayed(path) == whole
    assert "cut short" not in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tessera-recording", "other", "is not a recording"),
        ('"version":1', '"version":2', "is of format 2"),
        ('"1.34"', '"new"', "recording.jsonl:1: kubernetesVersion"),
        ('"time":10,', '"time":"soon",', r"recording.jsonl:4: .*time"),
        ('"kind":"Node"', '"kind":"Knot"', "recording.jsonl:2: kind: Knot is unknown"),
        ('"cpu":"4"', '"cpu":"many"', "recording.jsonl:2: .*many"),
        ('"started"', '"other"', "ends before its starting state is complete"),
    ],
)
def test_a_damaged_one_is_refused_with_its_line(path, old, new, message):
    one_life(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        replayed(path)
