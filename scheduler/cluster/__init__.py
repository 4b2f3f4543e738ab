"""The cluster as columns and counts, kept current one change at a time.

Nodes fill rows 0 to n-1 with no gaps, so a decision never masks out dead rows. Row numbers change
when a node is removed, and never leave the engine.
"""
