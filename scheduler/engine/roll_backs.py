"""Calling the roll-back hooks of a reservation that has ended: at once, or when it is safe."""

from typing import TYPE_CHECKING

from scheduler.engine.observer import Observer
from scheduler.framework.running import PluginError, Timings, ignored, run_hook

if TYPE_CHECKING:
    from scheduler.engine.reservations import Reservation


class RollBacks:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._pre_binding: dict[str, Reservation | None] = {}
        """The pods whose pre-bind hooks are running, with the roll-back that waits for those."""
        self.in_doubt: dict[str, Reservation] = {}
        """From an earlier term as leader, with a Binding that may have landed."""

    def run(self, reservation: "Reservation") -> None:
        profile, pod, timings = reservation.profile, reservation.pod, Timings()
        if pod.uid in self._pre_binding:
            self._pre_binding[pod.uid] = reservation
            return
        took_nothing = {step.hook.name for step in profile.reservers} - reservation.assumed.keys()
        for step in reversed(profile.roll_backs):
            try:
                if step.hook.name not in took_nothing:
                    run_hook(step, pod, reservation.node, ignored, timings)
            except PluginError as error:
                self._observer.hook_failed(pod, error)
        self._observer.ran(profile, timings)

    def pre_bind_started(self, uid: str) -> None:
        self._pre_binding[uid] = None

    def pre_bind_ended(self, uid: str) -> None:
        if reservation := self._pre_binding.pop(uid, None):
            self.run(reservation)

    @property
    def pre_binding(self) -> list[str]:
        return list(self._pre_binding)

    def is_pre_binding(self, uid: str) -> bool:
        return uid in self._pre_binding

    def resolve_doubt(self, uid: str, node_name: str | None) -> None:
        """The pod is on this node, on none with "", or with None gone, which proves nothing."""
        reservation = self.in_doubt.pop(uid, None)
        if reservation and node_name not in (None, reservation.node.name):
            self.run(reservation)
