"""From users' files and dicts to records and configurations."""
