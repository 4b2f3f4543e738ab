"""The configuration's `leaderElection`, as settings for a Lease of our own."""

from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.kube.lease import LeaseSettings
from scheduler.model.timestamps import duration_seconds


def lease_settings(config: Config, elect: bool | None) -> LeaseSettings | None:
    """`elect`, from the command line, overrides the configuration."""
    section = config.file.leader_election
    if not (section.leader_elect if elect is None else elect):
        return None
    settings = LeaseSettings(
        section.resource_namespace or "kube-system",
        section.resource_name or next(iter(config.profiles)),
        duration_seconds(section.lease_duration, "leaderElection.leaseDuration"),
        duration_seconds(section.renew_deadline, "leaderElection.renewDeadline"),
        duration_seconds(section.retry_period, "leaderElection.retryPeriod"),
    )
    if (settings.namespace, settings.name) == ("kube-system", "kube-scheduler"):
        raise InputError(
            "leaderElection.resourceName: kube-scheduler is the default scheduler's Lease"
        )
    if not settings.duration > settings.renew_deadline > settings.retry_period > 0:
        raise InputError("leaderElection: needs leaseDuration > renewDeadline > retryPeriod > 0")
    return settings
