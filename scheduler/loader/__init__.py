"""Reads users' files and dicts into validated objects and configurations."""
