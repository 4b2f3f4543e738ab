"""The scheduler without its I/O: it takes events and the time, and returns effects.

It has no clock, socket or global random state, so every command runs the same scheduler and a seed
repeats a run.
"""
