"""The built-in workload: seeded services, most of them with affinity rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import Any

from scheduler.lab.manifests import scenario_of
from scheduler.lab.scenario import Scenario
from scheduler.model.node_rules import HOSTNAME, ZONE
from scheduler.model.wire import PREFERRED, REQUIRED
from scheduler.sim.objects import ObjectSet

Object = dict[str, Any]

_CORES = (16, 32, 32, 64)
_GIB_PER_CORE = 4
_ZONES = ("zone-a", "zone-b", "zone-c")
_SSD_SHARE = 0.25


@dataclass(frozen=True)
class Services:
    nodes: int

    def describe(self) -> str:
        return f"Generated services on {self.nodes:,} nodes in {len(_ZONES)} zones"

    def contents(self) -> object:
        return self.nodes

    def scenario(self, seed: int, percent: float) -> Scenario:
        random = Random(f"services {seed}")
        cores = [random.choice(_CORES) for _ in range(self.nodes)]
        objects = [_node(i, each, random.random() < _SSD_SHARE) for i, each in enumerate(cores)]
        wanted = sum(cores) * percent / 100
        for deployment, cpu in _deployments(random):
            objects.append(deployment)
            if (wanted := wanted - cpu) <= 0:
                break
        return replace(scenario_of(ObjectSet(objects)), sized_by="cpu")


def _node(number: int, cores: int, ssd: bool) -> Object:
    name = f"node-{number:05}"
    labels = {HOSTNAME: name, ZONE: _ZONES[number % len(_ZONES)], "disk": "ssd" if ssd else "hdd"}
    room = {"cpu": cores, "memory": f"{cores * _GIB_PER_CORE}Gi", "pods": 110}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room},
    }


def _deployments(random: Random) -> Iterator[tuple[Object, float]]:
    """Each with the cores that it requests in all. An application has five tiers."""
    for app in count():
        web, api, cache, db, batch = (f"{t}-{app}" for t in ("web", "api", "cache", "db", "batch"))
        on_ssd = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
        even_zones = _term(web, ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        web_rules = {"podAntiAffinity": _preferring(_term(web), 100)}
        api_rules = {
            "podAffinity": _preferring(_term(cache), 50),
            "podAntiAffinity": _preferring(_term(api), 80),
        }
        db_rules = {
            "podAntiAffinity": {REQUIRED: [_term(db, ZONE)]},
            "nodeAffinity": {PREFERRED: [{"weight": 100, "preference": on_ssd}]},
        }
        tiers: list[tuple[str, int, tuple[float, ...], tuple[int, ...], Object]] = [
            (
                cache,
                random.randint(3, 6),
                (0.5, 1),
                (4, 8),
                {"podAntiAffinity": {REQUIRED: [_term(cache)]}},
            ),
            (api, random.randint(3, 9), (1, 2), (2, 4), api_rules),
            (web, random.randint(4, 18), (0.25, 0.5, 1), (2,), web_rules),
            (db, 3, (2, 4, 8), (4, 6), db_rules),
            (batch, random.randint(1, 4), (2, 6, 12), (1, 2, 4), {}),
        ]
        for name, replicas, cores, gib_per_core, affinity in tiers:
            cpu = random.choice(cores)
            requests = {"cpu": cpu, "memory": f"{cpu * random.choice(gib_per_core):g}Gi"}
            spec = {
                "containers": [
                    {"name": "main", "image": name, "resources": {"requests": requests}}
                ],
                "affinity": affinity,
                "topologySpreadConstraints": [even_zones] if name == web else [],
            }
            yield _deployment(name, replicas, spec), replicas * cpu


def _deployment(name: str, replicas: int, spec: Object) -> Object:
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
        },
    }


def _term(app: str, key: str = HOSTNAME) -> Object:
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def _preferring(term: Object, weight: int) -> Object:
    return {PREFERRED: [{"weight": weight, "podAffinityTerm": term}]}
