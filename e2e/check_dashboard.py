"""A real Prometheus scrapes a leader and a standby, and answers the dashboard's queries."""

import json
import math
import re
from contextlib import suppress

import pytest
import requests
import yaml

from e2e.support.api import eventually, path_of
from e2e.support.monitoring import RULES, dashboard_queries
from e2e.support.tools import run
from scheduler.sandbox.processes import free_ports, kill
from tests.support.generate import HOST, PREFERRED, make
from tests.support.objects import apart_from, node, pod, term


@pytest.fixture
def replicas(api, start, tmp_path):
    (tmp_path / "moody.py").write_text(
        "from scheduler import scorer\n@scorer\ndef moody(pod, nodes): assert pod.name != 'plain-1'"
    )
    api.create(make("scheduling.k8s.io/v1", "PriorityClass", "high", value=100))
    api.create(*(node(f"n{i}") for i in range(4)))
    started = [start("--leader-elect", "--plugin", tmp_path / "moody.py", wait=False) for _ in "ab"]
    return [each.wait_ready() for each in started]


@pytest.fixture
def query(plane, replicas, tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    targets = [{"targets": [each.address for each in replicas]}]
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "tessera", "static_configs": targets}],
    }
    (tmp_path / "rules.yaml").write_text(RULES)
    (tmp_path / "prometheus.yaml").write_text(json.dumps(config))
    command = [
        "prometheus",
        f"--config.file={tmp_path / 'prometheus.yaml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    ]
    prometheus = plane.processes.start("prometheus", command)

    def query(text):
        """The series that have a finite value now."""
        assert prometheus.poll() is None, plane.processes.log_tail("prometheus")
        with requests.Session() as session, suppress(requests.ConnectionError):
            session.trust_env = False
            reply = session.post(f"http://{address}/api/v1/query", {"query": text}, timeout=30)
            assert reply.status_code in (200, 503), reply.text
            found = reply.json()["data"]["result"] if reply.ok else []
            return [each for each in found if math.isfinite(float(each["value"][1]))]
        return []

    yield query
    kill(prometheus)


def schedule_every_kind_of_pod(api, turn):
    """Each rule class, a pod that fits nowhere, a preemption, and a clash with a rival's pod."""
    app, here = f"app-{turn}", {HOST: f"n{turn}"}
    liked = {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(app)}]}}
    spread = term(app, maxSkew=1, whenUnsatisfiable="ScheduleAnyway")
    for name, labels, spec in (
        ("plain", {}, {}),
        ("selective", {}, {"nodeSelector": here}),
        ("spread", {}, {"topologySpreadConstraints": [spread]}),
        ("fond", {}, {"affinity": liked}),
        ("bystander", {"app": app}, {"nodeSelector": here}),
    ):
        api.wait_bound(api.create(pod(f"{name}-{turn}", labels, **spec)))
    api.wait_pending(api.create(pod(f"huge-{turn}", cpu="9")))

    rules = {"nodeSelector": here, "affinity": apart_from(app), "priorityClassName": "high"}
    urgent, victim = api.create(pod(f"urgent-{turn}", **rules)), pod(f"bystander-{turn}")
    eventually(lambda: "deletionTimestamp" in api.read(victim)["metadata"])
    api.delete(victim)
    rival = api.create(pod(f"rival-{turn}", {"app": app}, schedulerName="other"))
    binding = {"metadata": rival["metadata"], "target": {"name": api.wait_bound(urgent)}}
    api.call("POST", f"{path_of(rival)}/binding", binding)


def test_every_query_returns_data(api, replicas, query):
    eventually(lambda: len(query("up == 1")) == 2)
    # Twice, because a rate needs a series to have been scraped before it grows.
    for turn in (0, 1):
        schedule_every_kind_of_pod(api, turn)
        eventually(lambda n=turn: query(f"sum(tessera_conflicts_total) > {n}"))

    for each in replicas:
        assert run("promtool", "check", "metrics", input=each.get("/metrics")[1]) == ""

    for title, target in dashboard_queries(rate_interval="5m"):
        found = eventually(lambda t=target: query(t["expr"]), 10, lambda t=title: f"{t}: no data")
        in_legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        assert all(in_legend <= each["metric"].keys() for each in found), title

    for group in yaml.safe_load(RULES)["groups"]:
        for name in filter(None, (rule.get("record") for rule in group["rules"])):
            eventually(lambda name=name: query(name), 10, lambda name=name: f"{name}: no data")
    # The standby queues the same two pods. They count once.
    eventually(lambda: query("sum(job_queue:tessera_pending_pods:sum) == 2"))
    firing = 'ALERTS{alertstate="firing"}'
    expected = {"TesseraPluginFails", "TesseraConflictsWithAnotherScheduler"}
    eventually(lambda: {each["metric"]["alertname"] for each in query(firing)} == expected)
