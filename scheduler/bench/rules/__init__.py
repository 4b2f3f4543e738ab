"""What the inter-pod and spread rules of a user's own workloads cost."""
