"""Seeded devices and claims. A node has one pool of a driver: upstream tries pools in any order."""

from tests.support.devices import (
    DRIVER,
    OURS,
    allocated,
    device,
    device_class,
    exactly,
    resource_claim,
    resource_slice,
    selectors,
)
from tests.support.generate import ZONE

NIC, ROOT = "nic.example.com", "resource.kubernetes.io/pcieRoot"
MEMORY = f'device.capacity["{DRIVER}"].memory'
SELECTORS = [
    f'{OURS}.model == "a100"',
    f'{OURS}.model in ["t4", "h100"]',
    f"{OURS}.numa < 1.5 && {OURS}.healthy",
    f'{OURS}.model.upperAscii().matches("^[AH]") || {OURS}.numa == 1',
    f'{MEMORY}.compareTo(quantity("24G")) >= 0',
    f'{MEMORY}.add(quantity("24Gi")) == quantity("40960Mi")',
    f"{MEMORY}.asApproximateFloat() > 20000000000",
    f'{OURS}.driverVersion.isGreaterThan(semver("1.10.0"))',
    f'{OURS}.driverVersion.minor() != 9 && {OURS}.driverVersion != semver("v2", true)',
    f'has({OURS}.link) && {OURS}.link == "ring"',
    f'{OURS}.?link.orValue("none") != "mesh"',
    f'cel.bind(a, {OURS}, a.numa == 0 || a.model == "t4")',
    f'{OURS}.exists(name, name == "link")',
    '!has(device.attributes["other.example.com"].rack)',
    '"resource.kubernetes.io" in device.attributes',
]
# Which device kube-scheduler tries first does not decide whether it meets these errors.
FAULTY = [f"{OURS}.model > 4", f'{OURS}.driverVersion == "1.9.0"', f"{OURS}.absent == 1"]
OPAQUE = {"opaque": {"driver": DRIVER, "parameters": {"sharing": "none"}}}


def classes(g):
    return [
        device_class(**g.optional(config=(0.3, lambda: [OPAQUE]))),
        device_class("nic", NIC),
        device_class("large", **selectors(f'device.driver == "{DRIVER}"', SELECTORS[4])),
    ]


def gpus(g, node):
    def one(i):
        model, memory = g.choice([("t4", "16Gi"), ("a100", "40Gi"), ("h100", "80Gi")])
        version = {"version": g.choice(["1.9.0", "1.10.0+b7", "2.0.0-rc.1", "2.0.0"])}
        fixed = {"model": model, "numa": g.randrange(3), "healthy": g.chance(0.8)}
        some = g.optional(
            **{"link": (0.5, lambda: g.choice(["ring", "mesh"])), ROOT: (0.8, lambda: _root(g))}
        )
        return device(f"gpu-{i}", memory, driverVersion=version, **fixed, **some)

    return resource_slice(node, [one(i) for i in range(g.choice([0, 1, 2, 4, 4, 6]))])


def nics(g):
    devices = [device(f"nic-{i}", **{ROOT: _root(g)}) for i in range(g.randint(1, 3))]
    zones = {"key": ZONE, "operator": "In", "values": ["a", "b"]}
    where = g.optional(
        nodeSelector=(0.5, lambda: {"nodeSelectorTerms": [{"matchExpressions": [zones]}]})
    )
    return resource_slice(None, devices, NIC, **where)


def holder(g, name, taken_from):
    """A claim that has some devices of a node's slice."""
    spec = taken_from["spec"]
    names = [each["name"] for each in g.subset(spec["devices"])]
    claim = resource_claim(name, exactly(len(names)))
    return allocated(claim, spec["nodeName"], *names, reserved_for=g.choice([(), ["other"]]))


def wanted(g, name, namespace="default", faulty=0.03):
    constrained = g.chance(0.3)

    def option(may_be_all):
        of = g.choice(["gpu", "gpu", "gpu", "large", "nic"])
        expressions = (
            g.some(lambda: g.choice(SELECTORS), 2) if of != "nic" and g.chance(0.5) else []
        )
        expressions = [g.choice(FAULTY)] if of != "nic" and g.chance(faulty) else expressions
        count = "All" if may_be_all and not constrained and g.chance(0.15) else g.choice([1, 1, 2])
        return exactly(count, *expressions, of=of)["exactly"]

    def request(i):
        if g.chance(0.75):
            return {"name": f"r{i}", "exactly": option(True)}
        options = [option(False) | {"name": f"o{j}"} for j in range(g.randint(2, 3))]
        return {"name": f"r{i}", "firstAvailable": options}

    requests = [request(i) for i in range(g.choice([1, 1, 1, 2, 2]))]
    some = g.optional(requests=(0.4, lambda: ["r0"]))
    constraints = [{"matchAttribute": g.choice([f"{DRIVER}/numa", ROOT])} | some] * constrained
    config = [OPAQUE | some] * g.chance(0.3)
    return resource_claim(
        name, *requests, namespace=namespace, constraints=constraints, config=config
    )


def _root(g):
    return g.choice(["pci0", "pci1"])
