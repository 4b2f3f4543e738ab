"""Reports the engine's timings to the metrics. No decision depends on them."""


class Meter:
    """Measures nothing. The live scheduler and the benchmark pass a subclass that does."""

    def now(self) -> float:
        return 0.0

    def kept(self, seconds: float) -> None:
        """The counts were brought up to date for one pod."""

    def built(self, seconds: float) -> None:
        """A count or a label column was built on its first use."""

    def plugin_failed(self, plugin: str, point: str, cause: str) -> None:
        """A stateful plugin raised in `reserve` or `release`."""
