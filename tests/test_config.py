"""Reading a KubeSchedulerConfiguration."""

import re
from pathlib import Path

import pytest

from scheduler import InputError
from scheduler.live.election import lease_settings
from scheduler.loader.configuration import load_config
from tests.support.driver import Driver
from tests.support.objects import configuration, node, node_affinity, pod

TWO_PROFILES = Path(__file__).parents[1] / "examples" / "two-profiles.yaml"


def with_args(plugin, **args):
    return configuration({"pluginConfig": [{"name": plugin, "args": args}]})


def with_plugins(**points):
    return configuration({"plugins": points})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (configuration(profils=[]), "profils: unknown field; did you mean profiles?"),
        (configuration(clientConnection={"qsp": 1}), "clientConnection.qsp: unknown field"),
        (configuration(apiVersion="kubescheduler.config.k8s.io/v1beta3"), "apiVersion: Invalid"),
        (configuration(podInitialBackoffSeconds=20), "podMaxBackoffSeconds: must be at least"),
        (configuration({"schedulerName": "a"}, {"schedulerName": "a"}), "a is used twice"),
        (configuration({"schedulerName": "a"}, {}), "profiles[1].schedulerName: required"),
        (with_plugins(scores={}), "profiles[0].plugins.scores: unknown field"),
        (with_plugins(score={"enabled": [{"name": "NodeAfinity"}]}), "did you mean NodeAffinity?"),
        (
            with_plugins(score={"enabled": [{"name": "NodePorts"}]}),
            "NodePorts is not a score plugin",
        ),
        (
            with_plugins(score={"enabled": [{"name": "NodeAffinity", "weight": -1}]}),
            "enabled[0].weight",
        ),
        (with_plugins(multiPoint={"disabled": [{"name": "*"}]}), "PrioritySort must stay enabled"),
        (with_args("NodePorts", x=1), "pluginConfig[0].args.x: unknown field"),
        (
            with_args("NodeResourcesFit", scoringStrategy={"typ": "x"}),
            "scoringStrategy.typ: unknown",
        ),
        (
            with_args("NodeResourcesFit", scoringStrategy={"type": "Most"}),
            "scoringStrategy.type: Inv",
        ),
        (
            with_args("NodeResourcesFit", scoringStrategy={"type": "RequestedToCapacityRatio"}),
            "shape",
        ),
        (
            with_args("InterPodAffinity", hardPodAffinityWeight=101),
            "hardPodAffinityWeight: Expected",
        ),
        (with_args("PodTopologySpread", defaultConstraints=[{}]), "defaultingType: must be List"),
        (
            with_args("NodeAffinity", addedAffinity=node_affinity("k", "Gt", "x")["nodeAffinity"]),
            "integer",
        ),
        (with_args("VolumeBinding", shape=[]), "args.shape: needs the StorageCapacityScoring"),
    ],
)
def test_errors_name_the_field(config, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(config)


def test_each_idle_field_gets_one_warning(caplog):
    profiles = ({"schedulerName": name, "percentageOfNodesToScore": 10} for name in "ab")
    load_config(
        configuration(
            *profiles, parallelism=4, extenders=[{"urlPrefix": "x"}], clientConnection={"qps": 5}
        )
    )
    assert [each.split()[1] for each in caplog.messages] == [
        "percentageOfNodesToScore",
        "parallelism",
        "extenders",
    ]


def test_a_shape_for_volumes_says_from_which_release_it_counts(caplog):
    load_config(with_args("VolumeBinding", shape=[{"utilization": 0, "score": 0}]))
    assert "shape, before Kubernetes 1.37, has no effect" in caplog.text


def test_each_pod_is_placed_by_its_own_profile():
    driver = Driver(
        node("busy"), node("idle"), pod("old", cpu="2", nodeName="busy"), config=TWO_PROFILES
    )
    driver.put(pod("spread"), pod("packed", schedulerName="tessera-pack"))
    assert driver.binds() == {"spread": "idle", "packed": "busy"}


def test_the_scheduler_name_names_a_lone_profile_or_must_be_among_them():
    assert list(load_config(configuration({})).profiles) == ["tessera"]
    assert list(load_config(configuration({}), name="mine").profiles) == ["mine"]
    with pytest.raises(InputError, match="no profile has the scheduler name mine"):
        load_config(TWO_PROFILES, name="mine")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    path = tmp_path / "config.yaml"
    path.write_text(f"---\n{TWO_PROFILES.read_text()}---\n", encoding, newline="\r\n")
    assert load_config(path).file == load_config(TWO_PROFILES).file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\n\tb: 2\n", "config.yaml:2: a tab is used"),
        ("kind: a\nkind: b\n", "config.yaml:2: kind appears twice"),
        ("", "must hold one KubeSchedulerConfiguration"),
        ("kind: ConfigMap\n", "kind: must be KubeSchedulerConfiguration"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "config.yaml")


def test_the_lease_is_our_own_and_off_unless_asked_for():
    elected = load_config(
        configuration(leaderElection={"leaderElect": True, "leaseDuration": "1m30s"})
    )
    settings = lease_settings(elected, None)
    assert (settings.name, settings.duration) == ("tessera", 90)
    assert lease_settings(elected, False) is lease_settings(load_config(), None) is None


@pytest.mark.parametrize(
    "section", [{"resourceName": "kube-scheduler"}, {"renewDeadline": "20s"}, {"retryPeriod": "2"}]
)
def test_unsafe_lease_settings_are_refused(section):
    with pytest.raises(InputError, match=next(iter(section))):
        lease_settings(load_config(configuration(leaderElection=section)), True)
