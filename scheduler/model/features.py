"""The features that a node must declare before it can run a pod."""

from collections.abc import Iterator

from scheduler.model import wire

RESTART_ALL_CONTAINERS = "RestartAllContainersOnContainerExits"
USER_NAMESPACE_ON_HOST_NETWORK = "UserNamespacesHostNetworkSupport"
BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"


def required_features(spec: wire.PodSpec) -> Iterator[str]:
    containers = spec.init_containers + spec.containers
    rules = (rule for container in containers for rule in container.restart_policy_rules)
    if any(rule.action == "RestartAllContainers" for rule in rules):
        yield RESTART_ALL_CONTAINERS
    if spec.host_network and not spec.host_users:
        yield USER_NAMESPACE_ON_HOST_NETWORK
    if any(mount.bind_mount_options for each in containers for mount in each.volume_mounts):
        yield BIND_MOUNT_OPTIONS
