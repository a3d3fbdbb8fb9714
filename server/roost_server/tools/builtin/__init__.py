"""The namespaces that need no account elsewhere."""
