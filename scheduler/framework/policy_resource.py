"""The SchedulingPolicy resource, and which of a profile's policies is in force.

The status is the memory that replicas and restarts share: it names the policy in force and holds
the scorers of its last good generation.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from scheduler.errors import InputError
from scheduler.framework.config import DEFAULT_NAME, Config
from scheduler.framework.config_schema import Section
from scheduler.framework.profile import Profile
from scheduler.model import wire

GROUP, VERSION, PLURAL = "tessera.dev", "v1alpha1", "schedulingpolicies"
NAME_ANNOTATION = f"{GROUP}/policy"
GENERATION_ANNOTATION = f"{GROUP}/policy-generation"


class Scorer(Section, frozen=True, omit_defaults=True):
    name: str
    weight: int = 1
    args: dict[str, Any] | None = None


class Revision(Section, frozen=True):
    generation: int
    scorers: tuple[Scorer, ...]


class Spec(Section, frozen=True):
    scorers: tuple[Scorer, ...]
    scheduler_name: str = DEFAULT_NAME


class Condition(Section, frozen=True):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: str
    observed_generation: int = 0


class Status(Section, frozen=True):
    observed_generation: int = 0
    in_force: Revision | None = None
    conditions: tuple[Condition, ...] = ()


class Metadata(wire.Metadata, frozen=True):
    creation_timestamp: str = ""


class SchedulingPolicy(Section, frozen=True):
    metadata: Metadata
    spec: Spec
    status: Status = Status()


@dataclass(frozen=True)
class InForce:
    name: str
    uid: str
    revision: Revision
    profile: Profile = field(compare=False)


class Ruling(NamedTuple):
    """What became of a policy's latest generation."""

    policy: SchedulingPolicy
    reason: Literal["InForce", "Invalid", "Conflict"]
    message: str


def choose(
    config: Config, policies: Iterable[SchedulingPolicy], current: InForce | None
) -> tuple[InForce | None, list[Ruling]]:
    """Of one profile's policies, the one in force stays. Otherwise the oldest valid one wins."""

    def precedence(policy: SchedulingPolicy) -> tuple[bool, bool, str, str]:
        metadata = policy.metadata
        running = current is not None and current.uid == metadata.uid
        return not policy.status.in_force, not running, metadata.creation_timestamp, metadata.name

    chosen: InForce | None = None
    rulings = []
    for policy in sorted(policies, key=precedence):
        try:
            latest = _build(config, policy, _latest(policy), current)
        except InputError as error:
            rulings.append(Ruling(policy, "Invalid", str(error)))
            chosen = chosen or next(_earlier(config, policy, current), None)
            continue
        profile = policy.spec.scheduler_name
        if chosen:
            message = f"policy {chosen.name} is in force for {profile}; change or delete that one"
            rulings.append(Ruling(policy, "Conflict", message))
        else:
            chosen = latest
            rulings.append(Ruling(policy, "InForce", f"scores the pods of {profile}"))
    return chosen, rulings


def _latest(policy: SchedulingPolicy) -> Revision:
    return Revision(policy.metadata.generation, policy.spec.scorers)


def _earlier(
    config: Config, policy: SchedulingPolicy, current: InForce | None
) -> Iterator[InForce]:
    """The generations that were good once and still are, the newest first."""
    running = current.revision if current and current.uid == policy.metadata.uid else None
    known = filter(None, (running, policy.status.in_force))
    for revision in sorted(known, key=lambda each: -each.generation):
        with suppress(InputError):
            yield _build(config, policy, revision, current)


def _build(
    config: Config, policy: SchedulingPolicy, revision: Revision, current: InForce | None
) -> InForce:
    metadata = policy.metadata
    if current and (current.uid, current.revision) == (metadata.uid, revision):
        return current
    scorers = [(each.name, each.weight, each.args) for each in revision.scorers]
    try:
        profile = config.rescored(policy.spec.scheduler_name, scorers)
    except InputError:
        raise
    except Exception as error:  # from a user's argument type; no policy may stop the scheduler
        raise InputError(f"cannot read the arguments: {error!r}") from None
    return InForce(metadata.name, metadata.uid, revision, profile)
