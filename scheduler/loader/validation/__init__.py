"""What the API server of Kubernetes 1.34 rejects in each kind of object."""
