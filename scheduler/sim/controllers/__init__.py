"""What the workload controllers would do."""
