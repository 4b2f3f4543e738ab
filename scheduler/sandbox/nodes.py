"""Simulated nodes."""

from typing import Any

from scheduler.model.node_rules import HOSTNAME, ZONE

ZONES = ("zone-a", "zone-b", "zone-c")


def simulated_node(index: int, cpu: int = 8, memory: str = "32Gi", **labels: str) -> dict[str, Any]:
    """Node `index`, counted from 0, is named from 1 and takes the zones in turn."""
    name, resources = f"node-{index + 1}", {"cpu": str(cpu), "memory": memory, "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                HOSTNAME: name,
                ZONE: ZONES[index % len(ZONES)],
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                **labels,
            },
        },
        "status": {
            "capacity": resources | {"ephemeral-storage": "100Gi"},
            "allocatable": resources | {"ephemeral-storage": "100Gi"},
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }
