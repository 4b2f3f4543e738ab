"""Which pods wait for which victims to leave."""

from collections.abc import Iterable

from scheduler.engine.queue import Entry
from scheduler.model.pod import Pod


class Preemptions:
    def __init__(self) -> None:
        self.preemptors_of: dict[str, dict[Entry, None]] = {}
        """By the UID of a victim that is still on its node."""

    def add(self, preemptor: Entry, victims: Iterable[Pod]) -> None:
        preemptor.victims = tuple(victim.uid for victim in victims)
        for uid in preemptor.victims:
            self.preemptors_of.setdefault(uid, {})[preemptor] = None

    def victim_changed(self, uid: str, *, gone: bool) -> Iterable[Entry]:
        """Returns its preemptors."""
        if not gone:
            return self.preemptors_of.get(uid, ())
        # It may run again under this UID, after a roll-back or in a simulation.
        preemptors = self.preemptors_of.pop(uid, {})
        for preemptor in preemptors:
            preemptor.victims = tuple(each for each in preemptor.victims if each != uid)
        return preemptors
