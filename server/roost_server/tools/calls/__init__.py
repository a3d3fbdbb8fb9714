"""Calls: running each once, its approvals, and the call log."""
