"""Nothing is decided from an incomplete picture of the cluster."""

from tests.support.api_faults import Hold, refuse
from tests.support.api_server import ALWAYS
from tests.support.objects import node, pod
from tests.support.waiting import eventually, more_requests

POD, FULL = pod("p", cpu="3"), pod("z-full", cpu="4", nodeName="n")
BINDING = ("create", "pods/binding")


async def test_nothing_is_decided_before_the_last_page_of_the_first_list(api, start):
    async def hold_later_pages(request):
        if "continue" in request.query:
            await hold(request)

    hold, api.page_size = Hold(), 1
    api.intercept("list", "pods", hold_later_pages, times=ALWAYS)
    api.create(node("n"), POD, FULL)
    replica = await start(wait=False, elect=True)
    await eventually(lambda: replica.service.readiness_problems() == ["listing pods"])
    await eventually(lambda: replica.metric("scheduler_pending_pods"))
    await more_requests(api, "update", "leases")
    hold.release()
    assert "Insufficient cpu" in (await eventually(lambda: api.condition(POD)))["message"]
    assert api.requests(*BINDING) == []


async def test_nothing_is_decided_while_a_watch_is_broken(api, start):
    api.create(node("n"))
    replica = await start()
    outage = api.intercept("watch", "nodes", refuse(503, "restarting"), times=ALWAYS)
    api.cut_watches("nodes")
    api.patch(node("n"), {"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}})
    await more_requests(api, "watch", "nodes")
    api.create(POD)
    await eventually(lambda: replica.metric("scheduler_pending_pods") or api.node_of(POD))
    await more_requests(api, "watch", "nodes")
    assert replica.service.readiness_problems() == ["cannot watch nodes: restarting"]
    assert replica.service.liveness_problems() == []
    outage.end()
    assert "untolerated taint" in (await eventually(lambda: api.condition(POD))).get("message", "")
    assert api.requests(*BINDING) == []
    await replica.ready()


async def test_a_pod_deleted_while_the_version_expired_frees_its_room(api, start):
    api.create(node("n"), POD, FULL)
    await start()
    await eventually(lambda: api.condition(POD))
    api.end_watches("pods")
    api.delete(FULL)
    api.compact()
    assert await eventually(lambda: api.node_of(POD)) == "n"


async def test_a_finished_pod_frees_its_room(api, start):
    api.create(node("n"), POD, FULL)
    await start()
    await eventually(lambda: api.condition(POD))
    api.patch(FULL, {"status": {"phase": "Succeeded"}})
    assert await eventually(lambda: api.node_of(POD)) == "n"


async def test_a_missing_permission_to_write_makes_the_replica_unready(api, start):
    api.forbidden.add(BINDING)
    replica = await start(wait=False)
    expected = ["missing permission: create pods/binding"]
    await eventually(lambda: replica.service.readiness_problems() == expected)
