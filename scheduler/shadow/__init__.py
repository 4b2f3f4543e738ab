"""Watches another scheduler, and compares its decisions with ours. It only reads."""
