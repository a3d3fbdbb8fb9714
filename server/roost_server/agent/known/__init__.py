"""The agents that roost can install: putting one in a machine, signing it in, and pointing it at a provider."""
