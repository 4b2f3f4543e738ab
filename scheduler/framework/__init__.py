"""The plugin interface, profiles, and the cycle that filters and scores nodes for one pod."""
