"""A small asynchronous client of the Kubernetes API: requests, watches, Events and a Lease."""
