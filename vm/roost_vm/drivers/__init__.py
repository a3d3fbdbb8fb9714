"""Ways to start, suspend and reach a machine."""
