"""Slim, immutable records of what scheduling reads from Kubernetes objects."""
