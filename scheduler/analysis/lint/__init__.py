"""Rules that are invalid, cannot be met, or do not mean what they seem to."""
