"""What Kubernetes 1.34 rejects beyond `model.validation`, on plain data of the right types."""
