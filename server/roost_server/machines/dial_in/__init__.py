"""Machines that dial in."""
