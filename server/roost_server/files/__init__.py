"""A machine's files over HTTP."""
