"""Puts SchedulingPolicies in force. Every replica does; only the leader writes their status."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec import structs

from scheduler.engine.effects import Bind
from scheduler.engine.events import ProfileChanged
from scheduler.framework import policy_resource
from scheduler.framework.policy_resource import Condition, InForce, Ruling, SchedulingPolicy, Status
from scheduler.kube.client import MERGE_PATCH, Client
from scheduler.kube.custom_resource import CustomResource
from scheduler.kube.errors import ApiError
from scheduler.kube.kopf_watch import Resource
from scheduler.kube.login import Login
from scheduler.kube.timestamps import now_in_seconds
from scheduler.live.context import Context, NotLeaderError

logger = logging.getLogger(__name__)

RESOURCE = Resource(policy_resource.GROUP, policy_resource.VERSION, policy_resource.PLURAL)
# After this, a placement by the wrong scorers is better than none.
_PATIENCE_SECONDS = 10.0
_ACCEPTED = "Accepted"


class Policies:
    def __init__(self, context: Context, client: Client, login: Login) -> None:
        self._context, self._client = context, client
        self._config = context.engine.config
        self._configured = dict(self._config.profiles)
        self._source = CustomResource(client, login, RESOURCE, SchedulingPolicy)
        self._in_force: dict[str, InForce] = {}
        self._refusals: set[str] = set()
        self._unapplied = False
        self.catch_up()

    def problems(self) -> list[str]:
        """Why the policies may be out of date. Nothing is decided while there is a reason."""
        waiting = not self._source.answered and time.monotonic() < self._patient_until
        return [f"listing {policy_resource.PLURAL}"] if waiting else []

    @property
    def current(self) -> bool:
        return not self._unapplied and not self.problems()

    def catch_up(self) -> None:
        self._patient_until = time.monotonic() + _PATIENCE_SECONDS
        self._source.list_again()

    def signed(self, bind: Bind) -> Bind:
        """Adds the name of the policy that has just made this decision, if one has."""
        in_force = self._in_force.get(bind.pod.spec.scheduler_name)
        if in_force is None:
            return bind
        signature = {
            policy_resource.NAME_ANNOTATION: in_force.name,
            policy_resource.GENERATION_ANNOTATION: str(in_force.revision.generation),
        }
        return structs.replace(bind, annotations={**bind.annotations, **signature})

    async def run(self) -> None:
        await self._source.follow(self._apply)

    async def _apply(self, policies: list[SchedulingPolicy]) -> None:
        staying = [each for each in policies if not each.metadata.deletion_timestamp]
        rulings: list[Ruling] = []
        self._unapplied = True
        await self._context.worker.wait_until_free()
        self._unapplied = False
        for profile in self._configured:
            own = (each for each in staying if each.spec.scheduler_name == profile)
            chosen, own_rulings = policy_resource.choose(
                self._config, own, self._in_force.get(profile)
            )
            self._put_in_force(profile, chosen)
            rulings += own_rulings
        self._log_refusals(rulings)
        self._context.metrics.policies.show(self._in_force, rulings)
        self._context.changed.set()
        with suppress(NotLeaderError):
            for ruling in rulings:
                await self._write_status(ruling)

    def _put_in_force(self, profile: str, chosen: InForce | None) -> None:
        if chosen == self._in_force.get(profile):
            return
        self._context.engine.handle(
            ProfileChanged(
                time.monotonic(), chosen.profile if chosen else self._configured[profile]
            )
        )
        if chosen:
            self._in_force[profile] = chosen
            generation = chosen.revision.generation
            logger.info("%s follows policy %s, generation %d", profile, chosen.name, generation)
        else:
            del self._in_force[profile]
            logger.info("%s follows its configuration again", profile)

    def _log_refusals(self, rulings: Iterable[Ruling]) -> None:
        refusals = {
            f"policy {each.metadata.name}, generation {each.metadata.generation}, is refused: {why}"
            for each, reason, why in rulings
            if reason != "InForce"
        }
        for refusal in sorted(refusals - self._refusals):
            logger.warning("%s", refusal)
        self._refusals = refusals

    async def _write_status(self, ruling: Ruling) -> None:
        metadata = ruling.policy.metadata
        status = _status_of(ruling, self._in_force.get(ruling.policy.spec.scheduler_name))
        if status == ruling.policy.status:
            return
        try:
            await self._client.request(
                "PATCH",
                f"{self._source.path(metadata.name)}/status",
                {"metadata": {"resourceVersion": metadata.resource_version}, "status": status},
                content_type=MERGE_PATCH,
                guard=self._context.require_leadership,
            )
        except ApiError as error:
            if error.status not in (404, 409):  # it has changed, so another list will follow
                raise


def _status_of(ruling: Ruling, in_force: InForce | None) -> Status:
    metadata = ruling.policy.metadata
    accepted = str(ruling.reason == "InForce")
    conditions = {each.type: each for each in ruling.policy.status.conditions}
    old = conditions.get(_ACCEPTED)
    since = old.last_transition_time if old and old.status == accepted else now_in_seconds()
    conditions[_ACCEPTED] = Condition(
        _ACCEPTED, accepted, ruling.reason, ruling.message, since, metadata.generation
    )
    revision = in_force.revision if in_force and in_force.uid == metadata.uid else None
    return Status(metadata.generation, revision, tuple(conditions.values()))
