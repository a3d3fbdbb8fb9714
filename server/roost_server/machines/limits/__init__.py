"""Holding machines to the host's memory, and to their own limits."""
