"""Our decision and allocation against the real kube-scheduler's, for generated claims."""

from e2e.support.api import eventually
from e2e.support.oracle import first_decision, read_cluster
from scheduler import explain
from tests.support import generate_devices as devices
from tests.support.devices import using
from tests.support.generate import NODE_NAMES, Generator
from tests.support.objects import node, pod

CONFIG = {"profiles": [{"schedulerName": "tessera", "percentageOfNodesToScore": 100}]}


def write_scenario(api, seed):
    g = Generator(seed)
    api.create(*devices.classes(g), devices.nics(g))
    held = []
    for i, name in enumerate(NODE_NAMES[: g.randint(1, 5)]):
        # No two nodes score alike, so that both schedulers choose the same one.
        labels = {"topology.kubernetes.io/zone": g.choice("abc")}
        api.create(node(name, labels, cpu=str(2 * 3**i), memory=f"{2 * 3**i}Gi"))
        api.create(pod(f"on-{name}", nodeName=name, cpu=g.choice(["0", "0", "0", "1500m"])))
        gpus = api.create(devices.gpus(g, name))
        if gpus["spec"].get("devices") and g.chance(0.5):
            held.append(claim := devices.holder(g, f"held-{name}", gpus))
            api.create(claim)
            api.patch(claim, {"status": claim["status"]}, "/status")
    claims = [devices.wanted(g, f"wanted-{i}") for i in range(g.choice([1, 1, 2]))]
    api.create(*claims)
    claims += [g.choice(held)] if held and g.chance(0.2) else []
    names = [each["metadata"]["name"] for each in claims]
    return claims, api.create(pod("subject", cpu="1", memory="1Gi", resourceClaims=using(*names)))


def allocations(api, claims):
    return {each["metadata"]["name"]: api.read(each)["status"]["allocation"] for each in claims}


def test_same_decision(plane, api, differential_seed):
    claims, subject = write_scenario(api, differential_seed)
    ours = explain(read_cluster(api), subject, CONFIG).to_dict()
    theirs = first_decision(plane, CONFIG, subject, then=lambda: api.wait_bound(subject))
    if "reason" in theirs:  # of several errors, it reports any
        assert ours["reason"] == theirs["reason"], theirs["message"]
        return
    assert {field: ours[field] for field in theirs} == theirs
    if ours["node"] and ours["node"] == api.node_of(subject):
        given = allocations(api, claims)
        assert ours["allocations"] == {
            f"default/{name}": each["devices"]["results"] for name, each in given.items()
        }


def test_we_write_the_allocations_that_kube_scheduler_writes(plane, api, start):
    def bind_all(seed, scheduler_name):
        g, made = Generator(seed), {}
        for i in range(25):
            claim = api.create(devices.wanted(g, f"{scheduler_name}-{i}", faulty=0))
            name = claim["metadata"]["name"]
            subject = api.create(
                pod(name, resourceClaims=using(name), schedulerName=scheduler_name)
            )
            eventually(lambda subject=subject: api.condition(subject))
            made[i] = (
                api.read(claim)["status"].get("allocation"),
                api.read(claim)["metadata"].get("finalizers"),
            )
            api.delete(subject)
            api.patch(claim, {"status": {"allocation": None, "reservedFor": None}}, "/status")
        return made

    g = Generator(1)
    gpus = next(
        s for s in iter(lambda: devices.gpus(g, "n0"), None) if len(s["spec"]["devices"]) > 5
    )
    api.create(node("n0", {"topology.kubernetes.io/zone": "a"}), gpus, devices.nics(g))
    api.create(*devices.classes(g)[1:], devices.device_class(config=[devices.OPAQUE]))
    start()
    plane.start_kube_scheduler({})
    try:
        theirs = bind_all(0, "default-scheduler")
    finally:
        plane.stop("kube-scheduler")
    assert sum(bool(allocation) for allocation, _ in theirs.values()) > 10
    assert bind_all(0, "tessera") == theirs
