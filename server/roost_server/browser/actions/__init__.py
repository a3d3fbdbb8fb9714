"""The `browser`, `browser-guidance` and `vault` namespaces."""
