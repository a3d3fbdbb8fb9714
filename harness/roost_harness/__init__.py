"""The agent loop, its tools, and the commands it brings to a machine."""
