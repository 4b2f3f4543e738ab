"""Questions about a cluster, answered by the engine that places live pods."""
