"""YAML and JSON, read and written as kubectl does."""
