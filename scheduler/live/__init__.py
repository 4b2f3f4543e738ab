"""The engine, driven by a real API server."""
