"""What the API server does to a new object: it adds defaults, and may refuse it."""
