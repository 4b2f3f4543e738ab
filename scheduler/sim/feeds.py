"""Gives the engine each feed's value at the simulated time."""

import math
from bisect import bisect_right
from concurrent.futures import wait
from contextlib import closing
from typing import TYPE_CHECKING, Any

from scheduler import background
from scheduler.engine.events import FeedChanged
from scheduler.framework.failures import describe_failure_in
from scheduler.framework.feeds import Feed, Series

if TYPE_CHECKING:
    from scheduler.sim.simulation import Simulation


class SimulatedFeeds:
    def __init__(self, simulation: "Simulation") -> None:
        """A feed that has no series is fetched once."""
        self._simulation, config = simulation, simulation.config
        missing = (feed for name, feed in config.feeds.items() if name not in config.series)
        self._series = {each.name: Series([0], [self._fetch(each)]) for each in missing}
        self._series |= config.series
        self._played = dict.fromkeys(self._series, 0)
        """How many of each feed's values have had their time."""
        self.catch_up()

    def catch_up(self) -> None:
        """Follows the clock, which goes back after a trial."""
        now = self._simulation.now
        self.next_due = math.inf
        for name, (times, values, _) in self._series.items():
            if (played := bisect_right(times, now)) != self._played[name]:
                self._played[name] = played
                value = values[played - 1] if played else None
                self._simulation.engine.handle(FeedChanged(now, name, value))
            if played < len(times):
                self.next_due = min(self.next_due, times[played])

    def _fetch(self, feed: Feed) -> Any:
        with closing(background.Fetcher(feed)) as fetcher:
            done = wait([fetching := fetcher.fetch()], feed.timeout).done
        if error := fetching.exception() if done else background.timed_out(feed.timeout):
            cause = describe_failure_in(feed.function, error)
            self._simulation.warn(f"The feed {feed.name} failed, and has no value: {cause}")
            return None
        self._simulation.warn(
            f"The feed {feed.name} was fetched once, just now. "
            f"For an answer that repeats, pass --feed {feed.name}=FILE."
        )
        return fetching.result()
