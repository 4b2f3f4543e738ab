"""A watch on a kind that the cluster may lack, gain or lose at any time."""

import asyncio
from collections.abc import Callable

from scheduler.kube.client import Client
from scheduler.kube.discovery import is_not_served
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.kube.watch import Watch, must_list_again
from scheduler.model.kinds import Kind, R, Unavailable

DISCOVERY_SECONDS = 5.0


class OptionalWatch(Watch[R]):
    """A fault is no `problem`, which would stop all scheduling: `on_availability` is told of it."""

    def __init__(
        self,
        client: Client,
        kind: Kind[R],
        on_change: Callable[[str, R | None], None],
        on_availability: Callable[[Unavailable | None], None],
    ) -> None:
        super().__init__(client, kind, on_change, on_current=lambda: on_availability(None))
        self._on_availability = on_availability
        self._name = f"{kind.resource} in {kind.api_version}"

    async def _recover(self, verb: str, error: RequestError, backoff: Backoff) -> None:
        if not isinstance(error, ApiError) or error.status not in (403, 404):
            await super()._recover(verb, error, backoff)
            return
        self._version = ""
        if await is_not_served(self._client, self.kind, error):
            self._forget(set())
            self._set_unavailable(f"the cluster does not serve {self._name}", served=False)
        else:
            self._note_fault(verb, error)
        await asyncio.sleep(DISCOVERY_SECONDS)

    def _note_fault(self, verb: str, error: RequestError) -> None:
        super()._note_fault(verb, error)
        if self.problem and not must_list_again(error):
            self._set_unavailable(self.problem, served=True)

    def _set_unavailable(self, reason: str, *, served: bool) -> None:
        self.problem, self._current = None, False
        self._on_availability(Unavailable(reason, served))
