"""The client of the Agent Client Protocol. Importing its SDK is slow, so the daemon waits until an agent is to run."""
