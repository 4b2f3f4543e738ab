"""A node's annotations reach a user's filter through the watch."""

from scheduler import node_filter
from tests.support.objects import node, pod
from tests.support.waiting import eventually


async def test_a_pod_is_retried_when_a_nodes_annotation_changes(api, start):
    @node_filter
    def idle(pod, nodes):
        yield "node(s) were busy", nodes.annotation("load") != "low"

    api.create(node("n"), pod("p"))
    await start(plugins=[idle])
    assert "were busy" in (await eventually(lambda: api.condition(pod("p"))))["message"]
    api.patch(node("n"), {"metadata": {"annotations": {"load": "low"}}})
    assert await eventually(lambda: api.node_of(pod("p"))) == "n"
