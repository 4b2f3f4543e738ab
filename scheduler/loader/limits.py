"""Bounds on input, far above real use, so that a mistake is refused instead of filling memory."""

MAX_JSON_BYTES = 4 * 2**30
MAX_YAML_BYTES = 2**30
MAX_DEPTH = 200
MAX_ALIASED_BYTES = 64 * 2**20
"""What the aliases of one file may expand to."""
MAX_REPLICAS = 500_000
"""The pods that all workloads together may add."""
