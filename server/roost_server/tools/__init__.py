"""The tool bridge: actions that run on the host, with the user's secrets, for a machine that has none."""
