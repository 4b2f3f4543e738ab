"""Whether nodes could be drained. It advises, and never evicts."""
