"""The kinds and fields that input may have."""
