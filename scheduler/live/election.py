"""The configuration's `leaderElection`, as settings for a Lease of our own."""

import re

from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.kube.lease import LeaseSettings

_PART = r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def lease_settings(config: Config, elect: bool | None) -> LeaseSettings | None:
    """`elect`, from the command line, overrides the configuration."""
    section = config.file.leader_election
    if not (section.leader_elect if elect is None else elect):
        return None
    settings = LeaseSettings(
        section.resource_namespace or "kube-system",
        section.resource_name or next(iter(config.profiles)),
        _seconds(section.lease_duration, "leaseDuration"),
        _seconds(section.renew_deadline, "renewDeadline"),
        _seconds(section.retry_period, "retryPeriod"),
    )
    if (settings.namespace, settings.name) == ("kube-system", "kube-scheduler"):
        raise InputError(
            "leaderElection.resourceName: kube-scheduler is the default scheduler's Lease"
        )
    if not settings.duration > settings.renew_deadline > settings.retry_period > 0:
        raise InputError("leaderElection: needs leaseDuration > renewDeadline > retryPeriod > 0")
    return settings


def _seconds(duration: str, field: str) -> float:
    if not re.fullmatch(f"(?:{_PART})+", duration):
        raise InputError(f"leaderElection.{field}: {duration!r} is not a duration, such as 15s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, duration))
