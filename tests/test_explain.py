"""`explain()` on objects that have not been through an API server."""

import json
import re
from copy import deepcopy

import pytest

from scheduler import InputError, explain
from scheduler.model.quantity import parse_milli
from tests.support.generate import make
from tests.support.objects import apart_from, node, node_affinity, pod


@pytest.mark.parametrize(
    ("quantity", "milli"),
    [
        ("100e-3", 100), ("+1", 1000), (".5", 500), ("1.", 1000), ("1n", 1), ("1E", 2**57 * 1000),
        ("107374182400m", 107374182400), ("1.5Ki", 1536000), ("1E3", 10**6), (0.1, 100), (2, 2000),
        ("1e-999999999", 1), ("1e999999999", 2**57 * 1000), ("0e999999999", 0),
        pytest.param("7" * 5000, 2**57 * 1000, id="5000 digits"),
    ],
)  # fmt: skip
def test_quantities(quantity, milli):
    assert parse_milli(quantity) == milli


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (
            pod("p", memory="1GB"),
            "containers[0].resources.requests.memory: '1GB' is not a quantity",
        ),
        (pod("p", nodeselector={}), "spec.nodeselector: unknown field; did you mean nodeSelector?"),
        (
            pod("p", affinity={"podAffinity": {"requiredDuringScheduling": []}}),
            "did you mean required",
        ),
        (pod("p", priority=10**30), "more than 64 bits"),
        (pod("p", cpu="-1"), "requests.cpu: '-1' is negative"),
        (
            pod("p", affinity=node_affinity("k", "IsIn", "v")),
            "matchExpressions[0].operator: 'IsIn'",
        ),
        (pod("p", affinity=node_affinity("k", "In")), "values: In needs at least one value"),
        (pod("p", affinity=node_affinity("k", "Gt", 8)), "values[0]: Expected `str`, got `int`"),
        (pod("p", affinity=apart_from("web", "")), "topologyKey: must not be empty"),
        (
            pod("p", priorityClassName="gold"),
            "spec.priorityClassName: there is no PriorityClass gold",
        ),
        (pod("p", containers="main"), "spec.containers: Expected `array`"),
    ],
)
def test_errors_name_the_object_and_field(subject, message):
    with pytest.raises(InputError, match=f"^Pod default/p: .*{re.escape(message)}"):
        explain([node("n")], subject)


def test_the_input_is_not_changed_and_the_result_is_json():
    given = [[node("a"), node("b"), make("v1", "ConfigMap", "ignored")], pod("p")]
    before = deepcopy(given)
    result = explain(*given).to_dict()
    assert given == before
    assert json.loads(json.dumps(result)) == result


def test_lists_are_opened_and_the_pod_does_not_block_itself():
    bare = {key: value for key, value in node("n").items() if key != "kind"}
    subject = pod("p", {"app": "web"}, affinity=apart_from("web"), nodeName="n")
    objects = [{"kind": "NodeList", "items": [bare]}, {"kind": "List", "items": [subject]}]
    assert explain(objects, subject).node == "n"


def test_a_pod_that_names_a_node_fits_only_there():
    result = explain([node("a"), node("b")], pod("p", nodeName="b"))
    assert result.rejected == {"a": ["node(s) didn't match the requested node name"]}


def test_a_gated_pod_is_not_decided():
    result = explain([node("n")], pod("p", schedulingGates=[{"name": "g"}]))
    assert (result.node, result.reason) == (None, "SchedulingGated")


def test_two_different_objects_of_one_name_are_refused():
    with pytest.raises(InputError, match="Node n: appears twice"):
        explain([node("n"), node("n", cpu="1")], pod("p"))


def test_a_bound_of_thousands_of_digits_is_a_fault_of_the_pod():
    rule = node_affinity("cores", "Gt", "0" * 5000 + "1", preferred=True)
    result = explain([node("a"), node("b")], pod("p", affinity=rule))
    assert result.reason == "SchedulerError"
    assert result.message.endswith("must be no more than 63 characters")


def test_pods_with_a_generated_name_are_each_counted():
    resident, subject = (
        pod("", cpu="2", **spec) | {"metadata": {"generateName": "web-"}}
        for spec in ({"nodeName": "n"}, {})
    )
    assert explain([node("n"), resident, resident], subject).rejected == {"n": ["Insufficient cpu"]}


def test_two_pods_with_one_uid_are_refused():
    twins = [pod(name) | {"metadata": {"name": name, "uid": "same"}} for name in "ab"]
    with pytest.raises(InputError, match=r"Pod default/b: metadata\.uid: default/a has it too"):
        explain(twins, pod("p"))
