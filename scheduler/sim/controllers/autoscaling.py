"""Keeps workloads' counts within their autoscalers' bounds. Load is not simulated."""

import logging
from collections.abc import Iterable, Sequence

from scheduler.loader.autoscalers import SCALED_KINDS, autoscalers_among, with_replicas
from scheduler.loader.entries import Entry
from scheduler.loader.templates import Workload
from scheduler.model.wording import counted

logger = logging.getLogger(__name__)


def autoscaled(
    entries: Sequence[Entry], others: Iterable[Entry] = (), *, quietly: bool = False
) -> list[Entry]:
    """For entries that have been validated. `others` are searched for autoscalers too."""
    autoscalers, result = autoscalers_among((*others, *entries)), list(entries)
    for i, entry in enumerate(entries if autoscalers else ()):
        autoscaler = autoscalers.get(entry.key)
        if autoscaler is None or entry.kind not in SCALED_KINDS:
            continue
        given = Workload(entry).fields.spec.replicas
        count = autoscaler.scale(given)
        if count != given:
            result[i] = with_replicas(entry, count)
        if not quietly and (count != given or not (entry.stored and autoscaler.entry.stored)):
            logger.warning(
                "%s scales %s between %d and %d. The answer is for %s.",
                *(autoscaler.entry.title, entry.title, autoscaler.least, autoscaler.most),
                counted(count, "replica"),
            )
    return result
