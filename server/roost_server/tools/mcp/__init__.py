"""MCP servers as namespaces. Only `sdk` and `transport` need the `mcp` extra."""
