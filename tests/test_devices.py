"""Resource claims over time, in the questions, and in plugins' hands."""

import json
import re

import pytest

from scheduler import InputError, device_order, explain, scorer
from scheduler.engine import events
from scheduler.engine.effects import Bind, ReleaseClaim, Report
from scheduler.lab import compare
from scheduler.model import kinds
from scheduler.testing import run_plugin
from tests.support.asking import ask, run, running, saved, workload
from tests.support.devices import (
    API,
    DRIVER,
    OURS,
    allocated,
    claim_template,
    claiming,
    device,
    device_class,
    exactly,
    from_template,
    resource_claim,
    resource_slice,
    using,
)
from tests.support.driver import Driver
from tests.support.generate import make
from tests.support.objects import configuration, node, pod
from tests.support.work import lines_run

GPU = "example.com/gpu"
NUMA = [{"matchAttribute": f"{DRIVER}/numa"}]


def cluster(*sizes, **options):
    nodes = [(node(f"n{i}", **options), resource_slice(f"n{i}", n)) for i, n in enumerate(sizes)]
    return [device_class(extendedResourceName=GPU), *(each for pair in nodes for each in pair)]


def devices_of(explanation):
    return [each["device"] for listed in explanation.allocations.values() for each in listed]


def decided(objects, *requests, **fields):
    claim = resource_claim("p", *requests, **fields)
    return explain([*objects, claim], pod("p", resourceClaims=using("p")))


def limited(name, count, init=None):
    def container(name, count):
        return {"name": name, "image": "i", "resources": {"requests": {GPU: count}}}

    inits = [container("init", init)] if init else []
    return pod(name, containers=[container("main", count)], initContainers=inits)


def test_reserved_pods_never_share_a_device_and_a_roll_back_frees_it():
    driver = Driver(*cluster(2), *(each for name in "abc" for each in claiming(name)))
    assert driver.binds() == {"a": "n0", "b": "n0"}
    driver.engine.handle(events.BindFailed(driver.now, "a", "refused"))
    assert driver.binds(0) == {"c": "n0"}


def test_a_pod_waits_in_silence_for_its_claim():
    claim, needy = claiming("p")
    driver = Driver(*cluster(1), needy)
    assert driver.run() == []
    driver.put(claim)
    assert driver.binds() == {"p": "n0"}


@pytest.mark.parametrize("help", ["release", "slice", "class"])
def test_a_pod_is_woken_by_what_lets_it_in(help):
    holder = allocated(resource_claim("held"), "n0", "gpu-0")
    wanted = claiming("p", exactly(of="other" if help == "class" else "gpu"))
    driver = Driver(*cluster(1), *([] if help == "class" else [holder]), *wanted)
    assert driver.binds() == {}
    driver.put(resource_claim("unrelated"))
    assert driver.run() == []
    helps = {"release": resource_claim("held"), "slice": resource_slice("n0", 2)}
    driver.put(helps.get(help) or device_class("other"))
    assert driver.binds() == {"p": "n0"}


def test_a_pod_that_goes_during_its_pre_bind_keeps_its_device_until_the_writes_settle():
    first, second = claiming("a"), claiming("b")
    driver = Driver(*cluster(1), *first, *second)
    assert driver.binds() == {"a": "n0"}
    driver.engine.handle(events.PreBindStarted(driver.now, "a"))
    driver.delete(first[1])
    assert driver.binds(20) == {}
    driver.engine.handle(events.PreBindEnded(driver.now, "a"))
    assert driver.binds() == {"b": "n0"}


def test_a_failed_bind_deallocates_and_nobody_counts_on_the_claim_meanwhile():
    claim, needy = claiming("p")
    driver = Driver(*cluster(1), claim, needy)
    assert driver.binds() == {"p": "n0"}
    driver.put(allocated(claim, "n0", "gpu-0", reserved_for=["p"]))
    _, release = driver.engine.handle(events.BindFailed(driver.now, "p", "refused"))
    assert (release.after.allocation, release.after.reserved_for) == (None, ())
    [report] = driver.run(2)
    assert "in the process of being deallocated" in report.message
    driver.put(claim)
    assert driver.binds() == {"p": "n0"}


def test_a_pod_is_retried_after_a_backoff_if_its_claim_cannot_be_released():
    claim, needy = claiming("p")
    driver = Driver(*cluster(1), claim, needy)
    driver.run()
    driver.put(allocated(claim, "n0", "gpu-0", reserved_for=["p"]))
    driver.engine.handle(events.BindFailed(driver.now, "p", "refused"))
    assert driver.binds(2) == {}
    driver.engine.handle(events.ReleaseFailed(driver.now, "default/p"))
    assert driver.run() == []
    assert driver.binds(3) == {"p": "n0"}


def test_an_idle_claim_is_moved_to_a_node_with_room():
    claim, needy = claiming("p", cpu="2")
    idle = allocated(claim, "n0", "gpu-0")
    driver = Driver(*cluster(1, 1), pod("big", cpu="3", nodeName="n0"), idle, needy, answered=True)
    effects = driver.run()
    assert [type(each) for each in effects] == [Report, ReleaseClaim, Bind]
    assert effects[-1].node == "n1"


def test_users_of_one_claim_follow_it_up_to_the_limit():
    users = [pod(f"p{i:03}", cpu="1m", memory="1", resourceClaims=using("c")) for i in range(257)]
    answer = ask([*cluster(1, 1, pods="500"), resource_claim("c"), *users], "simulate", code=1)
    assert list(answer["by_node"].values()) == [256]
    assert "reserved for 256 pods" in answer["pending"]["default/p256"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("consumesCounters", [{"counterSet": "s"}]),
        ("allowMultipleAllocations", True),
        ("bindingConditions", ["ready"]),
    ],
)
def test_a_device_with_a_feature_that_we_lack_is_not_given_and_is_named(field, value):
    objects = cluster([device("g", fields={field: value})])
    assert f"does not support devices with {field}" in decided(objects).message


def test_claims_and_slices_with_features_that_we_lack_say_so():
    distinct = [{"distinctAttribute": f"{DRIVER}/numa"}]
    assert "support distinctAttribute" in decided(cluster(2), constraints=distinct).message
    share = exactly(capacity={"requests": {"memory": "1Gi"}})
    assert "does not support capacity" in decided(cluster(2), share).message
    anywhere = resource_slice(None, 1, perDeviceNodeSelection=True)
    assert "perDeviceNodeSelection" in decided([*cluster(0), anywhere]).message


def test_taints_of_slices_and_rules_keep_claims_off_unless_tolerated():
    taint = {"key": "ecc", "effect": "NoSchedule"}
    spec = {"deviceSelector": {"pool": "n0", "device": "b"}, "taint": taint}
    listed = [device("a", fields={"taints": [taint]}), device("b"), device("c")]
    objects = [*cluster(listed), make(API, "DeviceTaintRule", "r", spec=spec)]
    assert devices_of(decided(objects)) == ["c"]
    tolerant = exactly(3, tolerations=[{"key": "ecc", "operator": "Exists"}])
    assert devices_of(decided(objects, tolerant)) == ["a", "b", "c"]


def test_a_hopeless_search_among_like_devices_ends_with_its_answer():
    halves = exactly(16, name="a"), exactly(16, name="b")
    assert "1 cannot allocate all claims" in decided(cluster(31), *halves).message


def test_a_search_that_cannot_end_is_cut_short():
    listed = [device(f"g{i}", numa=0, bits=i) for i in range(31)]
    others = [exactly(1, f"{OURS}.bits / {2**i} % 2 == 0", name=f"r{i}") for i in range(5)]
    requests = exactly(14, name="a"), exactly(13, name="b"), *others
    assert "1 timed out trying to allocate" in decided(cluster(listed), *requests).message


def test_an_unavailable_api_is_named_until_it_comes():
    driver = Driver(node("n0"), claiming("p")[1], pod("plain"))
    missing = kinds.Unavailable("the cluster does not serve resourceclaims", served=False)
    driver.engine.handle(events.AvailabilityChanged(0, kinds.RESOURCE_CLAIM, missing))
    [report] = [each for each in driver.run() if isinstance(each, Report)]
    assert "needs dynamic resource allocation, but the cluster does not serve" in report.message
    driver.put(*cluster(1), claiming("p")[0])
    driver.engine.handle(events.AvailabilityChanged(driver.now, kinds.RESOURCE_CLAIM, None))
    assert driver.binds() == {"p": "n0"}


def test_a_profile_without_the_plugin_binds_no_pod_that_needs_devices():
    off = configuration({"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}})
    claim, needy = claiming("p")
    for subject in (needy, limited("q", 1)):
        assert "disables DynamicResources" in explain([*cluster(1), claim], subject, off).message


def test_a_device_plugin_or_devices_serve_an_extended_resource():
    plugin = node("old")
    plugin["status"]["allocatable"] = plugin["status"]["allocatable"] | {GPU: "1"}
    answer = ask(
        [*cluster(3), plugin, *(limited(f"p{i}", 1) for i in range(5))], "simulate", code=1
    )
    assert answer["by_node"] == {"n0": 3, "old": 1}
    [message] = answer["pending"].values()
    assert f"1 Insufficient {GPU}, 1 cannot allocate all claims" in message


@pytest.mark.parametrize(("release", "devices"), [("1.34", 5), ("1.36", 3)])
def test_init_containers_share_devices_on_newer_releases(release, devices):
    found = explain(cluster(8), limited("p", 2, init=3), kubernetes_version=release)
    assert len(devices_of(found)) == devices


def test_the_questions_make_claims_from_templates(tmp_path):
    job = workload("train", None, "Job", {"parallelism": 3}, resourceClaims=from_template("two"))
    objects = [*cluster(4, 3), claim_template("two", exactly(2))]
    assert ask([*objects, job], "simulate")["by_node"] == {"n0": 2, "n1": 1}
    assert ask(objects, "capacity", "--workload", saved(tmp_path, job))["fits"] == 3
    job["spec"]["parallelism"] = 6
    grown = ask([*objects, job], "simulate", "--node-template", "n0")
    assert grown["new_nodes"] == {"n0": ["n0-new-1", "n0-new-2"]}
    why = ask([*objects, job], "explain", "train-5", code=1)
    assert why["causes"][0]["nodes"] == {
        "n1": "1 free of 3 that match",
        "n0": "0 free of 4 that match",
    }
    unknown = ask([*cluster(4), job], "simulate", code=1)
    assert "There is no ResourceClaimTemplate default/two" in unknown["warnings"][0]


@pytest.mark.parametrize(("spare", "drainable"), [(0, False), (1, True)])
def test_a_drain_moves_a_claim_with_its_pod(spare, drainable):
    holder = running("p", "n0", resourceClaims=using("c"))
    holder["metadata"]["uid"] = "p"
    claim = allocated(resource_claim("c"), "n0", "gpu-0", reserved_for=["p"])
    objects = [*cluster(1, spare), claim, holder]
    for each in (objects, json.loads(run(objects, "snapshot").stdout)["items"]):
        answer = ask(each, "drain-check", "n0", code=int(not drainable))
        assert answer["nodes"]["n0"]["drainable"] == drainable
        assert ask(each, "explain", "p")["bound"]["meets_rules"]


def test_a_snapshot_leaves_out_the_drivers_parameters():
    config = [{"opaque": {"driver": DRIVER, "parameters": {"token": "s3cret"}}}]
    objects = [device_class(config=config), resource_claim("c", config=config)]
    text = run(objects, "snapshot").stdout
    assert "deviceClassName" in text
    assert "s3cret" not in text


@pytest.mark.parametrize("protocol", [{"arrive": 150}, {"protocol": "replay"}, {}])
def test_the_lab_gives_each_copy_of_a_pod_its_own_claim(tmp_path, protocol):
    job = workload(
        "train", None, "Job", {"parallelism": 3}, cpu="1", resourceClaims=from_template("one")
    )
    path = saved(tmp_path, *cluster(2, cpu="8"), claim_template("one"), job)
    result = compare(["default"], manifests=[path], seeds=1, jobs=1, **protocol)
    assert 0 < result.runs["default"][0].measures["cpu_allocated"] <= 25


@pytest.mark.parametrize(
    ("item", "fault"),
    [
        (resource_claim("c", exactly(1, "device.driver ==")), "selectors[0].cel.expression: 1:"),
        (resource_claim("c", {"name": "r"}), "needs exactly one of exactly and firstAvailable"),
        (resource_claim("c", exactly(1, cuont=2)), "did you mean count?"),
        (resource_claim("c", constraints=[{"matchAttribute": "numa"}]), "must have a domain"),
        (resource_slice("n", 1, allNodes=True), "spec: needs exactly one of nodeName"),
        (
            resource_claim("c") | {"apiVersion": "resource.k8s.io/v1beta1"},
            "is in resource.k8s.io/v1",
        ),
        (pod("p", resourceClaims=[{"name": "gpu"}]), "needs exactly one of resourceClaimName"),
    ],
)
def test_bad_input_names_its_field(item, fault):
    with pytest.raises(InputError, match=re.escape(fault)):
        run([node("n"), item], "simulate")


def test_plugins_score_nodes_by_their_devices_and_order_those():
    @scorer
    def fewest_free(pod, nodes):
        assert nodes.wanted_devices == {"gpu": 1}
        assert nodes.total_devices("absent").tolist() == [0, 0]
        return -nodes.free_devices("gpu", f"{OURS}.numa < 2")

    @device_order
    def smallest_first(pod, node):
        assert (node.free_devices("gpu"), node.total_devices("gpu")) == (3, 4)
        return sorted(node.devices, key=lambda each: each.capacity["memory"])

    sizes = ("80Gi", 0), ("16Gi", 1), ("24Gi", 2), ("40Gi", 3)
    mixed = [device(f"gpu-{i}", size, numa=i) for size, i in sizes]
    large = [device(f"gpu-{i}", "80Gi", numa=0) for i in range(2)]
    objects = [*cluster(large, mixed), allocated(resource_claim("held"), "n1", "gpu-1")]
    claim, needy = claiming("p")
    found = explain([*objects, claim], needy, plugins=[fewest_free, smallest_first])
    assert (found.node, devices_of(found)) == ("n1", ["gpu-2"])


def test_an_order_must_be_of_devices():
    @device_order
    def by_name(pod, node):
        return [each.name for each in node.devices]

    claim, needy = claiming("p")
    with pytest.raises(InputError, match=r"must return devices from node\.devices"):
        run_plugin(by_name, needy, [*cluster(1), claim])


@pytest.mark.parametrize("constraints", [[], NUMA])
def test_a_decision_searches_only_the_nodes_that_have_changed(constraints):
    def work(nodes):
        def unique(i):
            return [device(f"g{j}", numa=j % 2, uuid=f"{i}-{j}") for j in range(4)]

        driver = Driver(*cluster(*map(unique, range(nodes))), answered=True)

        def place(name):
            claim = resource_claim(name, exactly(2), constraints=constraints)
            driver.put(claim, pod(name, resourceClaims=using(name)))
            assert driver.binds()

        place("first")
        place("second")
        return lines_run(lambda: place("third"))

    assert work(200) < 1.3 * work(20)
